"""When a sleeping thread last ran."""

import os
import re

import pytest

from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes import thread_idle
from tests.support.needs import needs
from tests.support.processes import wait_until


class AfterMigration(Procfs):
    """Shows each thread as the kernel does one that it moved to another CPU as it went to sleep."""

    def read(self, pid, name, *size):
        return re.sub(rb"(se\.exec_start +: +)[\d.]+", rb"\g<1>0.000000", super().read(pid, name, *size))


@pytest.mark.parametrize("throttled", [False, True])
def test_a_thread_that_was_moved_in_its_sleep_is_dated_unless_it_had_a_quota(spawn, monkeypatch, throttled):
    needs(os.path.exists("/proc/self/sched"), "a kernel with /proc/PID/sched")
    monkeypatch.setattr(thread_idle, "may_have_been_throttled", lambda procfs, pid: throttled)
    procfs = Procfs()
    process = procfs.stat(spawn.command("sleep", 60).pid)
    wait_until(lambda: procfs.stat(process.pid).state == "sleeping")

    moved = thread_idle.IdleTimes(AfterMigration()).thread(process, process.pid)

    if throttled:
        assert moved is None
    else:
        assert process.start_time - 0.1 < moved.last_ran < procfs.clock() + 0.1
