"""The locks of the real Snakemake and filelock."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.metadata import folder, reset, scan, write
from tests.support.needs import needs_installed
from tests.support.processes import run_jobtop, wait_until

__all__ = ["folder"]
pytestmark = pytest.mark.component

SNAKEFILE = """
rule last:
    input: "first.txt"
    output: "last.txt"
    shell: "touch {output}"
rule first:
    output: "first.txt"
    shell: "[ -e started ] || {{ touch started; sleep 200; }}; touch {output}"
"""
TAKE = """
import filelock, sys
lease = {"heartbeat_interval": 0.2, "stale_threshold": 1} if sys.argv[1] == "SoftReadWriteLock" else {}
lock = getattr(filelock, sys.argv[1])("a.lock", **lease)
print("ready", flush=True)
(lock.acquire_write if "ReadWrite" in sys.argv[1] else lock.acquire)(float(sys.argv[2]))
print("locked", flush=True)
sys.stdin.read()
lock.release()
"""


def verdicts(root):
    return [file.verdict for file in scan(root)]


def take(spawn, root, kind, timeout=-1):
    process = spawn.command(needs_installed("locks", "bin/python"), "-c", TAKE, kind, timeout, cwd=root)
    process.stdout.readline()
    return process


def test_snakemake_runs_again_after_its_locks_are_reset(folder, spawn):
    command = [needs_installed("locks", "bin/python"), "-m", "snakemake", "-c1"]
    write(folder / "Snakefile", SNAKEFILE)
    run = spawn.command(*command, cwd=folder, stderr=subprocess.DEVNULL)
    wait_until((folder / "started").exists, 90)
    assert [(f.verdict, f.owners[0].pid) for f in scan(folder)] == [("live", run.pid)] * 2
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    wait_until(lambda: verdicts(folder) == ["stale"] * 2)
    paths = [file.path for file in scan(folder)]
    assert all(reset(path).verified and reset(path, undo=True).verified for path in paths)
    assert b"LockException" in subprocess.run(command, cwd=folder, capture_output=True, check=False).stderr
    assert all(reset(path).verified for path in paths)
    subprocess.run([*command, "--rerun-incomplete"], cwd=folder, capture_output=True, check=True)
    assert (folder / "last.txt").exists()


@pytest.mark.parametrize(
    ("kind", "after_a_kill"),
    [
        ("FileLock", ["unknown"]),
        ("ReadWriteLock", ["unknown"]),
        ("SoftFileLock", ["stale"]),
        ("MarkerSoftFileLock", ["stale"]),
        ("SoftFileLease", ["stale"]),
        ("StrictSoftFileLock", ["stale", "stale"]),
        ("SoftReadWriteLock", ["stale"]),
    ],
)
@pytest.mark.isolated  # a process in some container may have the dead holder's pid
def test_each_kind_of_filelock_can_be_taken_again_after_a_kill_and_a_reset(folder, spawn, kind, after_a_kill):
    holder = take(spawn, folder, kind)
    holder.stdout.readline()
    assert {(file.verdict, file.owners[0].pid) for file in scan(folder)} == {("live", holder.pid)}
    holder.kill()
    holder.wait()
    assert verdicts(folder) == after_a_kill
    for path in (file.path for file in scan(folder) if file.verdict == "stale"):
        assert [reset(path, undo=undo).verified for undo in (False, True, False)] == [True] * 3
    heir = take(spawn, folder, kind, timeout=5)
    assert heir.stdout.readline() == "locked\n"
    heir.communicate()
    assert set(verdicts(folder)) <= {"unknown"}


@pytest.mark.isolated
@pytest.mark.parametrize("kind", ["FileLock", "SoftFileLock"])
def test_a_job_that_polls_for_the_filelock_of_a_stopped_holder_is_stuck(folder, spawn, write_config, kind):
    write_config('[findings]\nstall_after = "1s"')
    holder = take(spawn, folder, kind)
    holder.stdout.readline()
    holder.send_signal(signal.SIGSTOP)
    waiter = take(spawn, folder, kind)
    (finding,) = wait_until(lambda: json.loads(run_jobtop("check", "--json").stdout)["findings"])
    assert (finding["kind"], finding["pids"]) == ("stuck", [waiter.pid])
    assert f"{holder.pid}, is stopped" in finding["summary"]
