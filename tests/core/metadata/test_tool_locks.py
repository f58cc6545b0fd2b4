"""The locks of Snakemake, Nextflow and filelock 4, on files in their layouts."""

import os
import sys
import time

import pytest

from jobtop.errors import RefusedError
from jobtop.metadata.process_index import ProcessIndex
from tests.support.metadata import HOUR, NO_PID, judged, reset, verdict, write

HERE = os.uname().nodename
TOKEN = "0123456789abcdef" * 2
SESSION = ".nextflow/cache/0a1b2c3d-0000-4000-8000-000000000001/db/LOCK"


def snakemake_log(folder, host=HERE, age=0):
    began = time.strftime("%Y-%m-%dT%H%M%S", time.localtime(time.time() - age))
    return write(folder / f".snakemake/log/{began}.000001.snakemake.log", f"host: {host}\n" * bool(host))


def snakemake_lock(folder, age=0):
    return write(folder / ".snakemake/locks/0.output.lock", "17\n", age)  # a file's name, and no pid


def keep_open(spawn, path, mode):
    process = spawn.command(sys.executable, "-uc", f"f = open({str(path)!r}, {mode!r}); print(); input()")
    process.stdout.readline()
    return process


@pytest.mark.parametrize(
    ("host", "local", "expected"),
    [
        (HERE, True, "stale"),
        ("", True, "stale"),
        ("node-elsewhere", True, "unknown"),
        ("node-elsewhere", False, "unknown"),
        ("", False, "unknown"),
    ],
)
def test_a_snakemake_lock_is_stale_only_if_its_run_was_here(folder, monkeypatch, host, local, expected):
    monkeypatch.setattr(ProcessIndex, "is_local", lambda self, path: local)
    snakemake_log(folder, host)
    assert verdict(snakemake_lock(folder)) == expected


def test_a_later_try_here_says_nothing_of_where_a_snakemake_lock_was_made(folder, monkeypatch):
    monkeypatch.setattr(ProcessIndex, "is_local", lambda self, path: False)
    snakemake_log(folder)
    assert verdict(snakemake_lock(folder, HOUR)) == "unknown"


def test_a_snakemake_lock_belongs_to_the_writer_of_the_log_and_not_to_a_reader(folder, spawn):
    log = snakemake_log(folder)
    writer, _ = keep_open(spawn, log, "a"), keep_open(spawn, log, "r")
    file = judged(lock := snakemake_lock(folder))
    assert (file.format, file.verdict, [o.pid for o in file.owners]) == (
        "snakemake-lock",
        "live",
        [writer.pid],
    )
    writer.kill()
    writer.wait()
    assert verdict(lock) == "stale"


def test_a_later_snakemake_does_not_keep_an_old_lock_alive(folder, spawn):
    keep_open(spawn, snakemake_log(folder), "a")
    assert verdict(snakemake_lock(folder, HOUR)) == "stale"


def test_a_nextflow_lock_names_its_holder_and_is_harmless_once_released(folder, spawn, monkeypatch):
    holder = spawn("locker", lock := write(folder / SESSION, ""), "posix")
    print(file=holder.stdin, flush=True)
    holder.stdout.readline()
    file = judged(folder)
    assert (file.verdict, [owner.pid for owner in file.owners]) == ("live", [holder.pid])
    assert file.evidence[0].endswith(("which is sleeping", "which is running"))
    holder.kill()
    holder.wait()
    with pytest.raises(RefusedError, match="harmless"):
        reset(lock, force=True)
    monkeypatch.setattr(ProcessIndex, "is_local", lambda self, path: False)
    assert verdict(lock) == "unknown"


@pytest.mark.parametrize(("host", "expected"), [(HERE, "stale"), ("node-elsewhere", "unknown")])
def test_filelocks_claims_and_holders_are_judged_by_the_process_that_they_name(folder, host, expected):
    claim = f"filelock-strict-v1\n{TOKEN}\n{NO_PID}\n{host.encode().hex()}\n\n"
    holder = f"filelock-rw/1\ntoken={TOKEN}\npid={NO_PID}\nhost={host}\nlease=90.0\n"
    assert verdict(write(folder / f"a.filelock/claims/held-v1-{TOKEN}.claim", claim)) == expected
    assert verdict(write(folder / f"a.rw/holders/{TOKEN}", holder)) == expected


@pytest.mark.parametrize(
    "content", ["", "filelock-strict-v2\na\n12\n61\n\n", "filelock-strict-v1\na\n12\nzz\n\n"]
)
def test_a_damaged_claim_is_unreadable(folder, content):
    assert verdict(write(folder / f"a.filelock/claims/held-v1-{TOKEN}.claim", content, HOUR)) == "unreadable"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo; read _; date >>./17;", "unknown"),
        ("exec 3>>$((16 + 1)); echo; read _", "unknown"),
        ("exec 3<$((16 + 1)); echo; read _", "stale"),
        ("echo; read _; date >> 170", "stale"),
    ],
)
def test_a_snakemake_lock_is_not_stale_while_a_job_uses_its_files(folder, spawn, script, expected):
    lock, _ = snakemake_lock(folder, HOUR), write(folder / "17", "")
    job = spawn.command("sh", "-c", script, cwd=folder)
    job.stdout.readline()
    file = judged(lock)
    assert (file.verdict, f"pid {job.pid}" in file.evidence[0]) == (expected, expected == "unknown")
    job.kill()
    job.wait()
    assert verdict(lock) == "stale"
