"""Every command, where names hold any bytes, the home cannot be written, and output cannot be either."""

import json
import os
import resource
import shutil
from pathlib import Path
from subprocess import PIPE

import pytest

from jobtop.actions import audit
from tests.support.hosts import FakeTransport
from tests.support.processes import JOBTOP, is_alive, run_jobtop
from tests.support.terminal import DOWN, END, ENTER, ESCAPE, Terminal

MARK = "owned"
HOSTILE = f"\x1b]0;{MARK}\x07\udcff[bold]<i>\x9b\u202e訓\"'\\\n"
NAMES = f"""
import os, pwd
user, machine = pwd.getpwuid(0), os.uname()
pwd.getpwuid = lambda uid: pwd.struct_passwd([{HOSTILE!a}, *user[1:]])
os.uname = lambda: os.uname_result([machine[0], {HOSTILE!a}, *machine[2:]])
"""
HOMELESS = {"HOME": "/proc/nowhere"} | {f"XDG_{kind}_HOME": "" for kind in ("CONFIG", "STATE", "CACHE")}


@pytest.fixture
def hostile(spawn, tmp_path, monkeypatch):
    """A job whose name, program, arguments, folder, user, host and pid file all hold such bytes."""
    (tmp_path / "sitecustomize.py").write_text(NAMES)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "runs" / HOSTILE
    folder.mkdir(parents=True)
    (folder / f"{HOSTILE}.pid").write_text("4194303\n")
    program = shutil.copy("/bin/sh", folder / HOSTILE)
    tags = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": HOSTILE}
    job = spawn.command(program, "-c", "echo; read _", HOSTILE * 1000, cwd=folder, env=tags)
    job.stdout.readline()
    return job.pid, folder / f"{HOSTILE}.pid"


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))


def is_text(output):
    return output.replace("\n", "").isprintable()


def test_every_command_prints_any_name_as_text_with_no_home_and_few_descriptors(hostile, tmp_path):
    pid, file = hostile
    now = "-p", pid, "--seconds", 0, "--metadata", tmp_path / "runs"
    for status, *command in [
        (0, "snapshot", *now),
        (0, "snapshot", *now, *FakeTransport(tmp_path).options("far")),
        (0, "watch", "--json", "--count", 1, "-p", pid, "--interval", 0.05),
        (1, "check", *now),
        (0, "metrics", *now),
        (0, "config", "--metadata", file),
        (1, "stale", "runs"),
        (0, "reset", file, "--yes", "--force"),
        (3, "gc", pid),
        (0, "run", "--record", "run", "--", file.parent / HOSTILE, "-c", "true", HOSTILE),
        (0, "report", "run", "--html", "page"),
        (0, "kill", pid, "--yes"),
    ]:
        result = run_jobtop(*command, env=HOMELESS, preexec_fn=few_descriptors)
        output = result.stdout + result.stderr
        assert (result.returncode, MARK in output, is_text(output)) == (status, True, True), (command, output)
        assert "Traceback" not in output
    page = Path("page").read_text()
    assert (MARK in page, "<i>" in page, is_text(page)) == (True, False, True)
    assert not is_alive(pid)


def test_the_audit_log_keeps_any_name_on_one_line_of_ascii(hostile):
    assert run_jobtop("kill", hostile[0], "--yes").returncode == 0
    text = audit.path().read_text()
    assert [json.loads(line)["event"] for line in text.splitlines()] == ["started", "done"]
    assert (MARK in text, text.isascii(), is_text(text)) == (True, True, True)


def visit(terminal, *steps):
    for keys, shown in steps:
        terminal.type(keys)
        terminal.wait_for(shown)
    terminal.type("\x03")
    assert terminal.wait_for_exit() == 0
    assert not [text for text in ("\x1b]0", "\x9b", "\u202e") if text in terminal.output.decode()]


def test_any_name_stays_text_on_another_hosts_screens_and_in_a_replay(hostile, tmp_path):
    options = "-p", hostile[0], "--metadata", tmp_path / "runs"
    row = rf"\n +{hostile[0]} .*{MARK}"
    with Terminal(JOBTOP, *options, *FakeTransport(tmp_path).options("far"), size=(160, 40)) as terminal:
        terminal.wait_for(rf"far .*{MARK}")
        visit(
            terminal,
            (ENTER, row),
            (END + "g", "Collect garbage"),
            (ESCAPE, r"(?s)\A(?!.*Collect garbage)"),
            ("r", r"(?s)\.pid.*add folder"),
            (DOWN + ENTER, "(?s)4194303.*Cancel"),
        )
    assert run_jobtop("record", "recording", "--seconds", 0, *options).returncode == 0
    with Terminal(JOBTOP, "replay", "recording", size=(160, 40)) as terminal:
        terminal.wait_for(row)
        visit(terminal, (END + ENTER, rf"command .*{MARK}"))


PRINTING = ["snapshot --seconds 0", "check --json --seconds 0", "watch --json --interval 0.05", "doctor"]
PRINTING += ["config", "stale .", "reset a.pid --dry-run --force", "kill {pid} --dry-run", "gc {pid} --json"]
PRINTING += ["metrics --seconds 0", "gc --hook python"]


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("command", PRINTING)
def test_a_closed_pipe_ends_a_command_quietly_and_is_no_finding(command, closed_pipe, spawn, tmp_path):
    (tmp_path / "a.pid").write_text("4194303\n")
    arguments = command.format(pid=spawn.command("sleep", 60).pid).split()
    result = run_jobtop(*arguments, capture_output=False, stdout=closed_pipe, stderr=PIPE, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (141, "")


def test_a_full_disk_is_one_line_and_a_lost_message_stops_no_recording():
    with open("/dev/full", "w") as full:
        result = run_jobtop("config", capture_output=False, stdout=full, stderr=PIPE)
        assert (result.returncode, result.stderr) == (2, "jobtop: standard output: No space left on device\n")
        recorder = run_jobtop("record", "-p", os.getpid(), "--seconds", 0, capture_output=False, stderr=full)
        assert recorder.returncode == 0


def test_a_closed_stream_changes_no_status():
    assert run_jobtop("config", preexec_fn=lambda: os.close(1)).returncode == 0
    with open("/dev/full", "w") as full:
        assert run_jobtop("kill", capture_output=False, stderr=full).returncode == 2


SLOW_DIRECTORY = """
import pwd, time
look_up = pwd.getpwuid
pwd.getpwuid = lambda uid: time.sleep(1.5) or look_up(uid)
"""


@pytest.mark.isolated
def test_orphans_are_the_callers_own_though_the_caller_is_slow_to_name(spawn, write_config, tmp_path):
    write_config("[findings]\norphan_after = 0")
    (tmp_path / "sitecustomize.py").write_text(SLOW_DIRECTORY)
    aborted = spawn("stubborn_tree", "worker", "worker")
    aborted.kill()
    aborted.wait()
    result = run_jobtop("kill", "--orphans", "--dry-run", "--json", env={"PYTHONPATH": str(tmp_path)})
    assert len(json.loads(result.stdout)["targets"]) == 2
