"""Tells which processes are new or have run, without opening a file for each."""

import os
import threading
import time

from jobtop.sources.linux.procfs import Procfs, read_file

LISTING_SECONDS = 10  # between full listings, which catch whatever the last pid did not show
MAX_PROBES = 500  # beyond this many new pids, a listing is cheaper


def _cpu_clock(pid: int) -> int:
    """The id that clock_getcpuclockid(3) returns. It moves on any run, stop or exit."""
    return (~pid << 3) | 2


class Activity:
    """Watches each process's CPU clock.

    Where a sandbox lacks the clocks, every process counts as having run.
    """

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._has_clocks = self._clocks_work()
        self._has_last_pid = self._has_clocks and self._last_pid_works()
        self._readings: dict[int, int] = {}  # nanoseconds, by clock id
        self._probe_from = self._last_seen = 0
        self._listed = -float("inf")

    @property
    def is_cheap(self) -> bool:
        return self._has_last_pid

    def watch(self, pid: int) -> None:
        """Start watching a new process.

        Call it before reading that, so that whatever it does next is noticed.
        """
        try:
            self._readings[_cpu_clock(pid)] = (
                time.clock_gettime_ns(_cpu_clock(pid)) if self._has_clocks else 0
            )
        except OSError:
            self._readings[_cpu_clock(pid)] = -1

    def forget(self, pid: int) -> None:
        self._readings.pop(_cpu_clock(pid), None)

    def relist(self) -> None:
        self._listed = -float("inf")

    def cpu_ns(self, pid: int) -> int:
        """A watched process's CPU time, as last read."""
        return self._readings[_cpu_clock(pid)]

    def moved(self) -> dict[int, int]:
        """The watched pids that have run or been reaped since the last call, with their CPU time or -1."""
        readings, read, moved = self._readings, time.clock_gettime_ns, {}
        if not self._has_clocks:
            return {~(clock >> 3): -1 for clock in readings}
        for clock, before in readings.items():
            try:
                if (now := read(clock)) == before:
                    continue
                readings[clock] = now
            except OSError:
                now = -1
            moved[~(clock >> 3)] = now
        return moved

    def candidates(self, now: float) -> tuple[set[int], set[int] | None]:
        """Pids that were handed out lately, and, if /proc was listed, all that it holds."""
        if not self._has_last_pid:
            return set(), self._procfs.pids()
        last = self._last_pid()
        # Each range is probed twice, since a pid is taken a moment before its process appears.
        first, self._probe_from, self._last_seen = self._probe_from, self._last_seen, last
        if first and 0 <= last - first <= MAX_PROBES and now - self._listed < LISTING_SECONDS:
            return set(filter(self._is_process, range(first, last + 1))), None
        self._listed, self._probe_from = now, self._probe_from or last
        listing = self._procfs.pids()
        if first <= last:
            return {pid for pid in listing if first <= pid <= last}, listing
        return {pid for pid in listing if pid >= first or pid <= last}, listing

    @staticmethod
    def _is_process(pid: int) -> bool:
        try:
            time.clock_gettime_ns(_cpu_clock(pid))  # a thread's id has no such clock
        except OSError:
            return False
        return pid != threading.get_native_id() or pid == os.getpid()  # except to that thread itself

    def _last_pid(self) -> int:
        return int(read_file(f"{self._procfs.root}/loadavg").split()[-1])

    def _clocks_work(self) -> bool:
        try:
            ours = os.readlink(f"{self._procfs.root}/self") == str(os.getpid())
            return ours and time.clock_gettime_ns(_cpu_clock(1)) > 0
        except OSError:
            return False

    def _last_pid_works(self) -> bool:
        """Whether /proc/loadavg has the true last pid, which a new thread must move."""
        try:
            before = self._last_pid()
            thread = threading.Thread()
            thread.start()
            thread.join()
            return before < (thread.native_id or 0) <= self._last_pid()
        except (OSError, ValueError, RuntimeError):
            return False
