"""When each thread last ran. The scheduler remembers that, so a stall can be dated without a history."""

import contextlib
import os
import re
from collections.abc import Collection

from jobtop.sample import ProcessSample, RestingThread
from jobtop.sources.linux.procfs import Procfs, read_file

MIN_CPU_SHARE = 0.01  # of the wait; a process that has used less in its whole life was never the busy one

_TIMES = re.compile(rb"se\.exec_start +: +([\d.]+).*?se\.sum_exec_runtime +: +([\d.]+)", re.DOTALL)
_MOVED = re.compile(rb"[rw]char: (\d+)")


def resting_threads(
    procfs: Procfs, processes: Collection[ProcessSample], seconds: float
) -> tuple[RestingThread, ...]:
    """The threads of busy processes whose main thread has not run for this long, and of their sessions."""
    scheduler, long_ago = Scheduler(procfs), procfs.clock() - seconds
    old = [process for process in processes if process.start_time <= long_ago and process.state == "sleeping"]
    sessions = {
        process.session
        for process in old
        if process.cpu_seconds >= MIN_CPU_SHARE * seconds
        and (main := scheduler.thread(process, process.pid))
        and main.last_ran <= long_ago
    }
    return tuple(t for process in old if process.session in sessions for t in scheduler.threads(process))


class Scheduler:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._offsets: dict[int, float] = {}

    def threads(self, process: ProcessSample) -> list[RestingThread]:
        try:
            threads = os.listdir(f"{self._procfs.root}/{process.pid}/task")
        except OSError:
            return []
        return [found for thread in threads if (found := self.thread(process, int(thread)))]

    def thread(self, process: ProcessSample, thread: int) -> RestingThread | None:
        """None if it is awake, or if the kernel does not say."""
        with contextlib.suppress(OSError):
            sched, stat, io = (
                self._procfs.read(process.pid, f"task/{thread}/{name}") for name in ("sched", "stat", "io")
            )
            fields = stat.rpartition(b")")[2].split()
            if fields[:1] == [b"S"] and (times := _times(sched)):
                last_ran = times[0] + self._offset(int(fields[36]))
                return RestingThread(process.id, last_ran, times[1], sum(map(int, _MOVED.findall(io))))
        return None

    def _offset(self, cpu: int) -> float:
        """Each CPU's clock leaves out its own interrupts and stolen time, and can be read only on it."""
        if cpu not in self._offsets:
            allowed = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {cpu})  # of this thread alone
            try:
                own = _times(read_file(f"{self._procfs.root}/thread-self/sched"))
                now = self._procfs.clock()
            finally:
                os.sched_setaffinity(0, allowed)
            if not own:
                raise OSError(f"CPU {cpu} has no clock")
            self._offsets[cpu] = now - own[0]
        return self._offsets[cpu]


def _times(sched: bytes) -> tuple[float, float] | None:
    """When it last ran by its CPU's clock, which is 0 while it moves to another, and its CPU time."""
    match = _TIMES.search(sched)
    return (float(match[1]) / 1000, float(match[2]) / 1000) if match and float(match[1]) else None
