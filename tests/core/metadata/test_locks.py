"""Who holds a lock, and which lock files are left behind by design."""

import os
import signal

import pytest

from jobtop.errors import RefusedError
from jobtop.metadata.process_index import ProcessIndex
from tests.support.metadata import HOUR, NO_PID, judged, reset, scan, verdict, write
from tests.support.processes import wait_until

HERE = os.uname().nodename


def ask_for_lock(locker):
    print(file=locker.stdin, flush=True)


@pytest.mark.parametrize("kind", ["flock", "posix", "ofd"])
def test_a_contended_lock_names_its_holder_and_not_those_that_wait(folder, spawn, kind):
    first, holder, last = (spawn("locker", folder / "a.lock", kind) for _ in range(3))
    ask_for_lock(holder)
    holder.stdout.readline()
    ask_for_lock(first)
    ask_for_lock(last)
    if kind != "ofd":  # the kernel names no pid for one
        wait_until(lambda: len(judged(folder).evidence) == 3)
        assert {line.split()[1] for line in judged(folder).evidence[1:]} == {str(first.pid), str(last.pid)}
    file = judged(folder)
    assert (file.verdict, [owner.pid for owner in file.owners]) == ("live", [holder.pid])
    assert file.evidence[0].startswith(f"it is locked by pid {holder.pid} ")
    holder.send_signal(signal.SIGSTOP)
    wait_until(lambda: judged(folder).evidence[0].endswith("which is stopped"))


def test_an_inherited_lock_is_held_by_the_heir_once_its_taker_has_ended(folder, spawn):
    spawn("locker", folder / "a.lock", "flock")
    shell = spawn.command("sh", "-c", "exec 9>>a.lock; flock 9; echo; read _", cwd=folder)
    shell.stdout.readline()
    assert [owner.pid for owner in judged(folder).owners] == [shell.pid]


def test_a_holder_whose_descriptors_are_closed_to_jobtop_is_named_by_the_kernel(folder, spawn, monkeypatch):
    holder = spawn("status_writer", folder / "a.lock", "flock")
    monkeypatch.setattr(ProcessIndex, "_open_files", {})
    monkeypatch.setattr(ProcessIndex, "_is_inspectable", lambda self, pid: False)
    assert [owner.pid for owner in judged(folder).owners] == [holder.pid]


@pytest.mark.parametrize("left", [" {pid}\n", "{pid}", "{pid}\n", "{pid} {host}\n"])
def test_a_released_flock_that_keeps_its_last_pid_is_not_stale(folder, left):
    path = write(folder / "rwlock.lock", left.format(pid=NO_PID, host=HERE), HOUR)
    assert verdict(path) == "unknown"
    with pytest.raises(RefusedError, match="released flock"):
        reset(path)


@pytest.mark.parametrize(
    "left",
    ["{pid}\n{host}\n", "{pid}\r\n{host}\r\n77\r\n", "filelock/2\npid={pid}\nhost={host}\nmode=lease\n"],
)
def test_a_soft_lock_whose_owner_is_gone_is_stale(folder, left):
    assert verdict(write(folder / "a.lock", left.format(pid=NO_PID, host=HERE), HOUR)) == "stale"


def test_the_file_that_a_strict_lock_leaves_for_good_is_not_listed(folder):
    write(folder / "a.lock", "1\nfilelock-strict-v1\0\n0\n")
    assert scan(folder) == []
