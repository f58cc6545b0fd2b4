"""A job that waits for a lock whose holder is stopped."""

import signal

import psutil
import pytest
from msgspec.structs import replace

from jobtop.sample.probes import Traces
from jobtop.sample.waits import LockWait
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.stopped_locks import StoppedLocks
from tests.support.processes import wait_until
from tests.support.samples import START, Machine
from tests.support.typed import INIT, started

HOLDER = started(10, 1, "python fetch.py", state="stopped", start_time=START - 60)
WAITER = started(20, 1, "python train.py", start_time=START - 30)


def traces(how="blocks"):
    return Traces(lock_waits=(LockWait(WAITER.id, HOLDER.id, "/data/a.lock", how),))


@pytest.mark.parametrize(("how", "suspected"), [("blocks", False), ("reopens", False), ("keeps-open", True)])
def test_an_old_wait_is_found_at_once_and_offers_no_kill_of_the_waiter(how, suspected):
    (finding,) = Machine().tick(INIT, HOLDER, WAITER, traces=traces(how)).findings
    assert (finding.kind, finding.pids, finding.action, finding.suspected) == (
        "stuck",
        (20,),
        None,
        suspected,
    )
    assert finding.summary.startswith("train.py waits for a lock whose holder, fetch.py 10, is stopped")
    assert "kill -CONT 10" in finding.remedy


def test_a_new_wait_gets_time_and_ends_when_the_holder_resumes():
    machine = Machine()
    machine.tick(INIT, HOLDER, WAITER)
    assert not machine.tick(INIT, HOLDER, WAITER, traces=traces(), seconds=60).findings
    assert machine.tick(INIT, HOLDER, WAITER, traces=traces(), seconds=20).findings
    assert not machine.tick(INIT, replace(HOLDER, state="sleeping"), WAITER, traces=traces()).findings


def test_a_waiter_that_is_stopped_too_is_not_stuck():
    assert not Machine().tick(INIT, HOLDER, replace(WAITER, state="stopped"), traces=traces()).findings


def stop(pid):
    psutil.Process(pid).send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)


def waits_among(*pids):
    procfs = Procfs()
    processes = {pid: replace(procfs.stat(pid), read_bytes=0) for pid in pids}
    stopped = [process for process in processes.values() if process.state == "stopped"]
    found = StoppedLocks(procfs).waits(0, stopped, processes) or ()
    return {(wait.process.pid, wait.holder.pid, wait.how) for wait in found}


def locker(spawn, path, kind="flock"):
    process = spawn("locker", path, kind)
    print(file=process.stdin, flush=True)
    return process


@pytest.mark.component
@pytest.mark.parametrize("kind", ["flock", "posix"])
def test_a_blocked_waiter_is_matched_with_the_lock_in_its_way(tmp_path, spawn, kind):
    holder, other = (locker(spawn, tmp_path / name, kind) for name in "ab")
    holder.stdout.readline(), other.stdout.readline()
    first, second, unhindered = (locker(spawn, tmp_path / name, kind) for name in "aab")
    pids = [process.pid for process in (holder, other, first, second, unhindered)]
    assert not waits_among(*pids)
    stop(holder.pid)
    wait_until(lambda: waits_among(*pids) == {(p.pid, holder.pid, "blocks") for p in (first, second)})


@pytest.mark.component
def test_pollers_are_told_from_a_bystander_that_wakes_as_often_and_from_one_that_works(tmp_path, spawn):
    holder = locker(spawn, tmp_path / "a")
    holder.stdout.readline()
    stop(holder.pid)
    ways = "reopens", "keeps-open", "bystander", "works"
    pids = {how: spawn("lock_poller", tmp_path / "a", how).pid for how in ways}
    expected = {(pids[how], holder.pid, how) for how in ways[:2]}
    wait_until(lambda: waits_among(holder.pid, *pids.values()) == expected)


@pytest.mark.component
@pytest.mark.parametrize("taker", ["works on", "waits for it"])
def test_a_stopped_child_is_the_holder_only_if_the_taker_waits_for_it(tmp_path, spawn, taker):
    code = (
        "import fcntl, os, sys\n"
        "file = open('a', 'w'); fcntl.flock(file, fcntl.LOCK_EX)\n"
        "if child := os.fork(): print(child, flush=True)\n"
        "os.wait() if child and sys.argv[1] == 'waits for it' else input()"
    )
    parent = spawn.command(psutil.Process().exe(), "-c", code, taker, cwd=tmp_path)
    stop(child := int(parent.stdout.readline()))
    waiter = locker(spawn, tmp_path / "a")
    with open("/proc/locks") as table:
        wait_until(lambda: table.seek(0) == 0 and f" {waiter.pid} " in table.read())
    expected = {(waiter.pid, child, "blocks")} if taker == "waits for it" else set()
    assert waits_among(parent.pid, child, waiter.pid) == expected
