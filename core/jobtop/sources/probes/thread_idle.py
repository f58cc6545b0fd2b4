"""When each thread last ran. The scheduler remembers that, so a stall can be dated without a history."""

import contextlib
import os
import re
from collections.abc import Collection
from typing import NamedTuple

from jobtop.sample.process import ProcessSample
from jobtop.sample.waits import RestingThread
from jobtop.sources.linux.cgroups import may_have_been_throttled
from jobtop.sources.linux.procfs import Procfs, read_file

MIN_CPU_SHARE = 0.01  # of the wait; a process that has used less in its whole life was never the busy one

_TIMES = re.compile(
    rb"se\.exec_start +: +([\d.]+).*?se\.sum_exec_runtime +: +([\d.]+)(?:.*?last_update_time +: +(\d+))?",
    re.DOTALL,
)
_MOVED = re.compile(rb"[rw]char: (\d+)")


class _Times(NamedTuple):
    """The figures in a thread's `sched` file, in seconds."""

    ran: float  # when it last ran, by its CPU's clock; 0 from a move to another CPU until it runs there
    cpu_seconds: float
    load_updated: float  # when its load was last updated, by its CPU's load-tracking clock


def resting_threads(
    procfs: Procfs, processes: Collection[ProcessSample], seconds: float
) -> tuple[RestingThread, ...]:
    """The threads of busy processes whose main thread has not run for this long, and of their sessions."""
    idle_times, long_ago = IdleTimes(procfs), procfs.clock() - seconds
    old = [process for process in processes if process.start_time <= long_ago and process.state == "sleeping"]
    sessions = {
        process.session
        for process in old
        if process.cpu_seconds >= MIN_CPU_SHARE * seconds
        and (main := idle_times.thread(process, process.pid))
        and main.last_ran <= long_ago
    }
    return tuple(t for process in old if process.session in sessions for t in idle_times.threads(process))


class IdleTimes:
    """Dates sleeping threads. Each CPU's clock is read once, so make a new one for each pass."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._own: dict[int, tuple[float, _Times]] = {}  # by CPU, jobtop's own times and when they were read

    def threads(self, process: ProcessSample) -> list[RestingThread]:
        try:
            threads = self._procfs.threads(process.pid)
        except OSError:
            return []
        return [found for thread in threads if (found := self.thread(process, thread))]

    def thread(self, process: ProcessSample, thread: int) -> RestingThread | None:
        """When a thread last ran, or None if it is awake or the kernel does not say."""
        procfs, task = self._procfs, f"task/{thread}/"
        with contextlib.suppress(OSError):
            times = _times(procfs.read(process.pid, f"{task}sched"))
            fields = procfs.stat_fields(process.pid, task)
            if fields[0] == b"S" and times and (last_ran := self._last_ran(thread, times, int(fields[36]))):
                moved = sum(map(int, _MOVED.findall(procfs.read(process.pid, f"{task}io"))))
                return RestingThread(process.id, last_ran, times.cpu_seconds, moved)
        return None

    def _last_ran(self, thread: int, times: _Times, cpu: int) -> float | None:
        now, own = self._own_times(cpu)
        if times.ran:
            return now - (own.ran - times.ran)
        # Since Linux 6.12 a thread can be moved just after it has gone to sleep, and then `ran` stays 0. The
        # move updates its load, but that clock stops under a CPU quota, which would make it look older.
        if times.load_updated and own.load_updated and not may_have_been_throttled(self._procfs, thread):
            return now - (own.load_updated - times.load_updated)
        return None

    def _own_times(self, cpu: int) -> tuple[float, _Times]:
        """The time now and jobtop's times on a CPU, whose clock is its own and can be read only on it."""
        if cpu not in self._own:
            allowed = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {cpu})  # of this thread alone
            try:
                own = _times(read_file(f"{self._procfs.root}/thread-self/sched"))
                now = self._procfs.clock()
            finally:
                os.sched_setaffinity(0, allowed)
            if not (own and own.ran):
                raise OSError(f"CPU {cpu} has no clock")
            self._own[cpu] = now, own
        return self._own[cpu]


def _times(sched: bytes) -> _Times | None:
    match = _TIMES.search(sched)
    return _Times(float(match[1]) / 1e3, float(match[2]) / 1e3, int(match[3] or 0) / 1e9) if match else None
