import contextlib
import os
import sys
import threading

import msgspec
import pytest

from jobtop import config
from jobtop.errors import BadInputError
from jobtop.metadata import folder_watch, watcher
from jobtop.metadata.process_index import ProcessIndex
from jobtop.sources.linux.procfs import Procfs
from tests.support.metadata import NO_PID, Tao, mlflow_run, reset, sacred_run, write
from tests.support.processes import wait_until

NEVER = 1e9


@pytest.fixture
def watching(write_config):
    with contextlib.ExitStack() as stack:

        def start(*folders, settings=""):
            write_config(f"[metadata]\npaths = {list(map(str, folders))}\n{settings}")
            return stack.enter_context(contextlib.closing(watcher.Watcher(config.load())))

        yield start


def verdicts(watched):
    return [file.verdict for file in watched.files(wait=30)]


def test_events_alone_keep_a_local_folder_current(folder, watching, monkeypatch):
    for name in ("RECHECK", "POLL", "SAFETY_WALK"):
        monkeypatch.setattr(folder_watch, name, NEVER)
    watched = watching(folder)
    assert verdicts(watched) == []
    path = sacred_run(folder / "new/1")
    wait_until(lambda: verdicts(watched) == ["stale"])
    assert watched.files() is watched.files()
    reset(path)
    wait_until(lambda: verdicts(watched) == ["finished"])
    path.unlink()
    wait_until(lambda: verdicts(watched) == [])


def test_a_network_file_system_is_polled(tmp_path, watching, monkeypatch):
    monkeypatch.setattr(ProcessIndex, "file_system", lambda self, path: "nfs4")
    monkeypatch.setattr(folder_watch, "POLL", 0)
    monkeypatch.setitem(sys.modules, "watchfiles", None)
    watched = watching(tmp_path)
    assert verdicts(watched) == []
    sacred_run(tmp_path)
    wait_until(lambda: verdicts(watched) == ["stale"])


def test_a_hung_mount_is_reported_and_stops_no_other_folder(tmp_path, watching, monkeypatch):
    for name in ("hung", "fine"):
        sacred_run(tmp_path / name)
    answers, scandir = threading.Event(), os.scandir

    def hang(path):
        if path == str(tmp_path / "hung"):
            answers.wait()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", hang)
    monkeypatch.setattr(folder_watch, "HUNG", 0.5)
    monkeypatch.setattr(watcher, "TIMEOUT", 0.1)
    watched = watching(tmp_path / "hung", tmp_path / "fine")
    assert str(tmp_path / "hung") in [file.path for file in watched.files(wait=0.01)]
    wait_until(lambda: [file.verdict for file in watched.files()] == ["stale", "unreadable"])
    wait_until(lambda: "has not answered" in watched.files()[-1].evidence[0])
    with pytest.raises(BadInputError, match="does not answer"):
        watched.add(str(tmp_path / "hung"))
    answers.set()
    wait_until(lambda: verdicts(watched) == ["stale", "stale"])


@pytest.mark.parametrize(("file_system", "expected"), [("ext4", "stale"), ("nfs4", "unknown")])
def test_an_mlflow_run_is_stale_once_its_process_was_seen_to_die(
    tmp_path, watching, spawn, monkeypatch, file_system, expected
):
    monkeypatch.setattr(ProcessIndex, "file_system", lambda self, path: file_system)
    monkeypatch.setattr(folder_watch, "RECHECK", 0)
    script = write(tmp_path / "train.py", "print(flush=True); input()")
    run = spawn.command(sys.executable, script)
    run.stdout.readline()
    path = mlflow_run(tmp_path, age=0)
    write(path.parent / "tags/mlflow.source.name", str(script))
    watched = watching(tmp_path)
    assert verdicts(watched) == ["live"]
    run.kill()
    wait_until(lambda: verdicts(watched) == [expected])
    write(path.parent / "metrics/loss", "1 2 3\n", age=-1)  # file times lag the clock by a tick
    wait_until(lambda: verdicts(watched) == ["live"])


def test_a_script_of_the_same_name_in_another_project_is_not_the_runs(tmp_path, watching, spawn):
    write(tmp_path / "other/train.py", "print(flush=True); input()")
    spawn.command(sys.executable, "train.py", cwd=tmp_path / "other").stdout.readline()
    write(mlflow_run(tmp_path, age=0).parent / "tags/mlflow.source.name", "train.py")
    assert watching(tmp_path).files(wait=30)[0].owners == ()


def test_a_missing_folder_and_a_name_that_is_not_utf8_still_fit_in_a_snapshot(folder, watching):
    write(folder / os.fsdecode(b"caf\xe9.pid"), f"{NO_PID}\n")
    watched = watching(folder, folder / "missing")
    assert verdicts(watched) == ["stale", "unreadable"]
    assert b"no such file" in msgspec.json.encode(watched.files())


def test_a_folder_can_be_added_and_a_log_read(tmp_path, watching):
    job, watched = Tao(tmp_path).logged(), watching()
    with pytest.raises(BadInputError, match="no such file"):
        watched.add(str(tmp_path / "missing"))
    watched.add(str(tmp_path))
    assert verdicts(watched) == ["stale"]
    assert watched.log(str(job.record))[-1] == "Execution status: FAIL"


def test_files_are_found_in_a_processs_working_folder(folder, watching, spawn):
    owner = Procfs().find(spawn("status_writer", "a.pid", "pid", cwd=folder).pid)
    watched = watching()
    (file,) = wait_until(lambda: watched.near((owner,)))[str(folder)]
    assert (file.path, file.owners) == (str(folder / "a.pid"), (owner,))


def test_a_user_who_is_out_of_tasks_gets_a_report_and_no_crash(tmp_path, watching, spawn, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    job = Procfs().find(spawn.command("cat", cwd=tmp_path).pid)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        watched = watching(tmp_path)
        assert watched.near((job,)) == {}
    assert "could not start a thread" in watched.files()[0].evidence[0]


def test_a_watch_that_fails_says_so_and_withdraws_its_verdicts(tmp_path, watching, monkeypatch):
    monkeypatch.setattr(folder_watch, "RECHECK", 0)
    sacred_run(tmp_path)
    watched = watching(tmp_path)
    assert verdicts(watched) == ["stale"]
    monkeypatch.setattr(folder_watch.Scanner, "read", lambda *_: {}["status"])
    wait_until(lambda: verdicts(watched) == ["unreadable"])
    assert watched.files()[0].evidence == ("a fault in jobtop ended the watch: KeyError('status')",)


def test_the_owner_of_a_file_that_has_been_deleted_is_forgotten(tmp_path, spawn):
    (tmp_path / "job.pid").write_text(f"{spawn.command('sleep', '60').pid}\n")
    stop = threading.Event()
    watch = folder_watch.FolderWatch(str(tmp_path), config.load().metadata, stop)
    with contextlib.ExitStack() as stack:
        stack.callback(stop.set)
        wait_until(lambda: watch._owner_tracker._owners)
        (tmp_path / "job.pid").unlink()
        wait_until(lambda: not watch._owner_tracker._owners)
