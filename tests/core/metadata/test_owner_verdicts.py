"""Verdicts that rest on a process: pid files, lock files, and formats from the config."""

import os
import sys
import time

import psutil
import pytest

from jobtop import config
from jobtop.errors import BadInputError
from jobtop.metadata.process_index import ProcessIndex
from tests.support.metadata import (
    CUSTOM,
    FAILED,
    HOUR,
    NO_PID,
    TRAINING,
    custom_file,
    judged,
    mlflow_run,
    sacred_run,
    scan,
    utc,
    verdict,
    write,
)
from tests.support.namespaces import unshare_command
from tests.support.needs import needs, needs_root
from tests.support.processes import WORKLOADS, wait_until

HERE = os.uname().nodename


@pytest.fixture
def on_nfs(monkeypatch):
    monkeypatch.setattr(ProcessIndex, "file_system", lambda self, path: "nfs4")


def test_a_pid_file_is_live_until_its_process_dies_even_as_a_zombie(folder, spawn):
    owner = spawn("status_writer", folder / "a.pid", "pid")
    assert verdict(folder) == "live"
    owner.kill()
    wait_until(lambda: psutil.Process(owner.pid).status() == psutil.STATUS_ZOMBIE)
    assert verdict(folder) == "stale"


def test_a_reused_pid_does_not_keep_a_file_alive(folder, spawn):
    file = judged(write(folder / "a.pid", f"{spawn.command('cat').pid}\n", HOUR))
    assert file.verdict == "stale"
    assert "started after the file was written" in file.evidence[0]


def test_a_pid_from_a_container_is_not_taken_for_dead(folder, spawn):
    needs(unshare_command(), "a PID namespace")
    writer = [sys.executable, WORKLOADS / "status_writer.py", folder / "a.pid", "pid"]
    script = 'echo 29999 > /proc/sys/kernel/ns_last_pid; "$@"; exit'
    spawn.command(*unshare_command(), "sh", "-c", script, "init", *writer).stdout.readline()
    assert verdict(folder) in ("unknown", "live")  # live if something outside has that pid too


@pytest.mark.parametrize("name", ["a.pid", "torch_extensions/py311/op/lock"])
def test_on_a_shared_file_system_a_missing_process_proves_nothing(folder, on_nfs, name):
    file = judged(write(folder / name, f"{NO_PID}\n", HOUR))
    assert file.verdict == "unknown"
    assert "nfs4" in file.evidence[0]


@pytest.mark.parametrize("how", ["open", "flock"])
def test_a_pytorch_lock_is_stale_once_its_builder_is_gone(folder, spawn, how):
    write(folder / "op/build.ninja", "")
    builder = spawn("status_writer", folder / "op/lock", how)
    assert [owner.pid for owner in judged(folder).owners] == [builder.pid]
    assert verdict(folder) == "live"
    builder.kill()
    builder.wait()
    assert verdict(folder) == "stale"


def test_a_released_flock_is_never_stale(folder):
    write(folder / "cache.lock", "", HOUR)
    write(folder / "torch_extensions/op/lock", "", HOUR)
    write(folder / "torch_extensions/op/op.so", "")
    assert [file.verdict for file in scan(folder)] == ["unknown", "unknown"]


@pytest.mark.parametrize("where", ["here", pytest.param("in a container", marks=pytest.mark.isolated)])
def test_a_real_soft_lock_is_stale_once_its_owner_is_killed(folder, spawn, where):
    code = "import filelock, sys; lock = filelock.SoftFileLock(sys.argv[1]); lock.acquire(); print(); input()"
    owner = spawn.command(sys.executable, "-u", "-c", code, folder / "a.lock")
    owner.stdout.readline()
    assert verdict(folder) == "live"
    owner.kill()
    owner.wait()
    names_its_owner = (folder / "a.lock").stat().st_size  # older versions of filelock leave it empty
    assert verdict(folder) == ("stale" if names_its_owner else "unknown")


@pytest.mark.parametrize("command", [["-m", "lab.quiet"], ["lab/quiet.py"]])
def test_a_silent_run_whose_script_still_runs_is_not_stale(folder, spawn, write_config, command):
    write_config("[metadata]\nsilence = 1\nheartbeat_timeout = 1")
    script = write(folder / "lab/quiet.py", "print(flush=True); input()")
    run = spawn.command(sys.executable, *command, cwd=folder)
    run.stdout.readline()
    store = mlflow_run(folder / "elsewhere", age=0).parent
    write(store / "tags/mlflow.source.name", str(script) if "-m" in command else command[0])
    experiment = {"base_dir": str(script.parent), "mainfile": script.name}
    beats = {"start_time": utc(0).isoformat(), "meta": {"options": {"--beat-interval": "0.1"}}}
    sacred_run(folder, age=0, experiment=experiment, host={"hostname": HERE}, **beats)
    wait_until(lambda: [file.verdict for file in scan(folder)] == ["unknown", "unknown"])
    run.kill()
    run.wait()
    assert [file.verdict for file in scan(folder)] == ["stale", "stale"]


def test_files_that_are_only_called_lock_are_not_listed(folder):
    write(folder / "uv.lock", "version = 1\n")
    write(folder / "db/lock", "")
    assert scan(folder) == []


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "unknown"),
        ({"state": "done"}, "finished"),
        ({"pid": NO_PID}, "stale"),
        ({"pid": NO_PID, "state": " Ｓtarting."}, "stale"),
        ({"pid": NO_PID, "host": "elsewhere"}, "unknown"),
        ({"pid": NO_PID, "host": "elsewhere", "updated": HOUR}, "stale"),
        ({"pid": NO_PID, "host": "elsewhere", "updated": 0}, "live"),
        ({"pid": NO_PID, "host": HERE, "updated": 0}, "stale"),
        ({"pid": NO_PID, "updated": 0}, "live"),
        ({"pid": "mine", "updated": HOUR}, "live"),
        ({"log": "failed.txt"}, "stale"),
        ({"log": "training.txt", "updated": HOUR}, "live"),
        ({"log": "missing.txt"}, "unknown"),
    ],
)
def test_a_described_format_weighs_pid_host_heartbeat_and_log(folder, write_config, keys, expected):
    write_config(CUSTOM)
    write(folder / "failed.txt", FAILED, HOUR)
    write(folder / "training.txt", TRAINING)
    age = keys.get("updated", 0) if keys.get("pid") != "mine" else 0
    keys = keys | ({"updated": time.time() - keys["updated"]} if "updated" in keys else {})
    custom_file(folder, age, **keys | ({"pid": os.getpid()} if keys.get("pid") == "mine" else {}))
    assert (judged(folder).format, verdict(folder)) == ("pipeline", expected)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S+00:00",
        "%Y%m%dT%H%M%SZ",
        "%Y/%m/%d %H:%M:%S UTC",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%c",
    ],
)
def test_a_heartbeat_may_be_spelled_in_any_common_way(folder, write_config, spelling):
    write_config(CUSTOM)
    assert verdict(custom_file(folder, HOUR, updated=utc(5).strftime(spelling))) == "live"
    assert verdict(custom_file(folder, updated=utc(1000 * 24 * HOUR).strftime(spelling))) == "stale"


def test_a_log_key_cannot_read_another_users_file(folder, write_config):
    needs_root()
    write_config(CUSTOM)
    private = write(folder / "private/notes.txt", FAILED, HOUR)
    (folder / "job").mkdir()
    (folder / "job/link.txt").symlink_to(private)
    for log in (str(private), "../private/notes.txt", "link.txt"):
        file = custom_file(folder / "job", log=log)
        os.chown(file, 12345, 12345)
        assert verdict(file) == "unknown"
        assert "cannot be read" in judged(file).evidence[0]


def test_a_reset_value_that_still_means_running_is_rejected(write_config):
    write_config(CUSTOM.replace('"failed"', '"Starting"'))
    with pytest.raises(BadInputError, match="also a `running` value"):
        config.load()
