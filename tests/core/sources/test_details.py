import os
import platform
import subprocess
import sys
import venv

import pytest

from jobtop.errors import BadInputError
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import py_spy
from jobtop.sources.process.details import read_details
from tests.support.feeds import attached
from tests.support.namespaces import unshare_command
from tests.support.needs import needs, needs_root
from tests.support.processes import is_alive, wait_until

WAIT = "f = open('log', 'w'); print(flush=True); input()"


@pytest.mark.parametrize("started_as", ["absolute", "relative", "on PATH"])
def test_details_name_the_environment_folder_and_files(spawn, tmp_path, started_as):
    venv.create(tmp_path / "env", symlinks=True)
    python = {"absolute": f"{tmp_path}/env/bin/python", "relative": "env/bin/python", "on PATH": "python"}
    child = spawn.command(python[started_as], "-c", WAIT, cwd=tmp_path, env={"PATH": f"{tmp_path}/env/bin"})
    child.stdout.readline()
    details = read_details(Procfs().find(child.pid))
    assert (details.folder, details.threads) == (str(tmp_path), 1)
    assert f"{tmp_path}/log" in details.open_files
    assert details.interpreter.version == platform.python_version()
    assert (details.interpreter.environment, details.interpreter.environment_kind) == (
        f"{tmp_path}/env",
        "venv",
    )
    assert details.launcher[0] == os.getpid()


@pytest.mark.parametrize(("own_session", "launcher"), [(False, "True"), (True, "False")])
def test_pid_1_is_a_launcher_only_within_its_session(tmp_path, own_session, launcher):
    needs(unshare_command(), "a PID namespace")
    venv.create(tmp_path, symlinks=True)
    code = f"""
from subprocess import PIPE, Popen
from jobtop.sources.process.details import Procfs, read_details
task = Popen(["bin/python", "-c", {WAIT!r}], stdin=PIPE, stdout=PIPE, start_new_session={own_session})
task.stdout.readline()
print(bool(read_details(Procfs().find(task.pid)).launcher))"""
    output = subprocess.check_output(
        [*unshare_command(), sys.executable, "-c", code], cwd=tmp_path, text=True
    )
    assert output.strip() == launcher


def test_another_users_environment_is_unknown_with_the_reason(spawn, monkeypatch):
    def denied(path):
        raise PermissionError(path)

    child = spawn.command(sys.executable, "-c", "print(flush=True); input()")
    child.stdout.readline()
    monkeypatch.setattr(os, "readlink", denied)
    unknown = read_details(Procfs().find(child.pid)).unknown
    assert unknown["interpreter"] == unknown["stack"] == "only its owner and root may read this"


def test_details_say_what_a_process_waits_on(spawn):
    child = Procfs().find(spawn.command("sleep", "60").pid)
    wait_until(lambda: "a timer" in (read_details(child).waits_on or ""))


def test_a_process_that_has_ended_has_no_details(spawn):
    child = spawn.command("sleep", "60")
    process = Procfs().find(child.pid)
    child.kill()
    child.wait()
    with pytest.raises(BadInputError, match="has ended"):
        read_details(process)


def test_details_list_the_tightest_limit_first(spawn):
    child = spawn.command("sleep", "60")
    with attached(child.pid, limit=50 << 20) as feed:
        assert feed.details(feed.tick().processes[0].id).limits[0] == "--limit"


@pytest.fixture
def hanging_py_spy(tmp_path, monkeypatch):
    """A wrapper that ignores SIGTERM and waits for its child. Returns a function that gives both pids."""
    pids = tmp_path / "pids"
    (tmp_path / "py-spy").write_text(f"#!/bin/sh\ntrap '' TERM\nsleep 100 &\necho $$ $! > {pids}\nwait\n")
    (tmp_path / "py-spy").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(py_spy, "_installed", lambda: None)
    return lambda: list(map(int, pids.read_text().split())) if pids.exists() else []


def test_a_py_spy_that_hangs_is_ended(spawn, monkeypatch, hanging_py_spy):
    monkeypatch.setattr(py_spy, "STACK_SECONDS", 1)
    child = spawn.command(sys.executable, "-c", "print(flush=True); input()")
    child.stdout.readline()
    assert read_details(Procfs().find(child.pid)).unknown["stack"] == "py-spy failed: no answer in time"
    pids = wait_until(hanging_py_spy)
    wait_until(lambda: not any(map(is_alive, pids)))


def test_a_py_spy_that_hangs_does_not_outlive_jobtop(spawn, hanging_py_spy):
    code = """
import os, threading
from jobtop.sources.process import py_spy
py_spy.STACK_SECONDS, py_spy._installed = 100, lambda: None
threading.Thread(target=py_spy.dump, args=[os.getpid()], daemon=True).start()
input()"""
    jobtop = spawn.command(sys.executable, "-c", code)
    pids = wait_until(hanging_py_spy)
    jobtop.communicate("\n")
    wait_until(lambda: not any(map(is_alive, pids)))


def test_a_file_named_for_its_url_shows_no_secret(spawn, tmp_path):
    with open(tmp_path / "a.tar?token=s3cret", "w") as download:
        child = spawn.command("sleep", "60", stdout=download)
    assert f"{tmp_path}/a.tar?token=***" in read_details(Procfs().find(child.pid)).open_files


@pytest.mark.component
def test_details_show_a_python_stack_without_the_command_line(spawn, monkeypatch):
    needs_root()
    monkeypatch.setenv("PATH", "/usr/bin:/bin")  # py-spy is found beside jobtop's Python
    code = "def wait_for_rank(): print(flush=True); input()\nwait_for_rank()"
    child = spawn.command(sys.executable, "-c", code, "--token=s3cret")
    child.stdout.readline()
    stack = wait_until(lambda: read_details(Procfs().find(child.pid)).stack)
    assert "wait_for_rank" in stack
    assert "s3cret" not in stack
