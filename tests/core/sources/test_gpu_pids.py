"""Which of the driver's pids are believed. A file named nvidia0 stands in for the device."""

import os
import sys
import threading
from pathlib import Path

import pytest

from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample
from jobtop.sources.gpu import pids
from jobtop.sources.gpu.pids import PidChecker
from tests.support.processes import is_alive, wait_until

HOLDER = "import sys; input(); device = open(sys.argv[1]); print(flush=True); input()"
HEADLESS = """
import ctypes, sys, threading
device = open(sys.argv[1])
threading.Thread(target=input).start()
ctypes.CDLL(None).pthread_exit(None)
"""


def attributed(checker, pid):
    reading = GpuReading((GpuSample(0, "GPU-a", "A100", processes=(GpuProcess(pid, 123),)),))
    (process,) = checker.checked(reading).gpus[0].processes
    assert process.memory == 123
    assert process.pid in (pid, None)
    return process.pid == pid


@pytest.fixture
def checker(tmp_path):
    return PidChecker(devices=str(tmp_path))


@pytest.fixture
def device(tmp_path):
    (tmp_path / "nvidia0").touch()
    return tmp_path / "nvidia0"


def test_a_pid_is_attributed_while_it_lives_and_not_as_a_zombie_or_once_gone(checker, spawn):
    process = spawn.command("sleep", 600)
    assert attributed(checker, process.pid)
    process.kill()
    wait_until(lambda: not is_alive(process.pid))
    assert not attributed(checker, process.pid)
    process.wait()
    assert not attributed(checker, process.pid)


def test_a_pid_that_is_only_a_thread_here_is_not_attributed(checker):
    done = threading.Event()
    thread = threading.Thread(target=done.wait, daemon=True)
    thread.start()
    assert not attributed(checker, thread.native_id)
    done.set()


def test_where_there_are_devices_a_process_must_hold_one(checker, device, spawn, monkeypatch):
    monkeypatch.setattr(pids, "RECHECK_SECONDS", 0)
    process = spawn.command(sys.executable, "-c", HOLDER, device)
    assert not attributed(checker, process.pid)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    assert attributed(checker, process.pid)


def test_descriptors_are_not_searched_again_on_every_tick(checker, device, spawn, monkeypatch):
    monkeypatch.setattr(pids, "RECHECK_SECONDS", 600)
    unrelated = spawn.command("sleep", 600)
    searched, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: searched.append(folder) or listdir(folder))
    assert not any(attributed(checker, unrelated.pid) for _ in range(5))
    assert searched.count(f"/proc/{unrelated.pid}/fd") == 1


def test_a_holder_whose_main_thread_has_ended_is_attributed(checker, device, spawn):
    process = spawn.command(sys.executable, "-c", HEADLESS, device)
    wait_until(lambda: not is_alive(process.pid))
    assert attributed(checker, process.pid)


@pytest.mark.parametrize("on_the_host", [True, False])
def test_another_users_process_is_believed_only_outside_a_container(
    checker, device, monkeypatch, on_the_host
):
    def denied_in_proc(folder, listdir=os.listdir):
        if folder.startswith("/proc"):
            raise PermissionError(folder)
        return listdir(folder)

    host = os.stat("/proc/self/ns/pid").st_ino if on_the_host else 1
    with monkeypatch.context() as patch:
        patch.setattr(pids, "HOST_PID_NAMESPACE", host)
        patch.setattr(os, "listdir", denied_in_proc)
        assert attributed(checker, os.getpid()) == on_the_host


@pytest.mark.isolated
def test_a_new_process_does_not_inherit_the_memory_of_a_dead_one_with_its_pid(checker, spawn):
    first = spawn.command("sleep", 600)
    assert attributed(checker, first.pid)
    ticks = Path("/proc/uptime").read_text().split()[0]
    wait_until(lambda: Path("/proc/uptime").read_text().split()[0] != ticks)  # so start times differ
    first.kill()
    first.wait()
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(first.pid - 1))
    assert spawn.command("sleep", 600).pid == first.pid
    assert not attributed(checker, first.pid)

    checker.checked(GpuReading((GpuSample(0, "GPU-a", "A100", processes=()),)))
    assert attributed(checker, first.pid)  # named anew, so it is the new process's own
