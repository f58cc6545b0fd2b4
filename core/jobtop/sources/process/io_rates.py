"""Reads how much each process reads and writes, and how fast. A process that does not run costs nothing."""

import re
from collections.abc import Iterable
from operator import add, sub
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import KIB

IO_SECONDS = 5  # between readings of a process that runs
BUSY = 64 * KIB  # one that moved this much since its last reading is read again at the next tick

_IO = re.compile(rb"rchar: (\d+)\nwchar: (\d+)(?:\n.*\n.*\nread_bytes: (\d+)\nwrite_bytes: (\d+))?")


class _Reading(NamedTuple):
    clock: float
    counters: tuple[int, ...]  # read and written through descriptors, then from and to storage
    next_read: float  # if the process runs


class IoRates:
    """Keeps each process's last reading of /proc/PID/io."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._last: dict[int, _Reading] = {}
        self._moving: set[int] = set()  # have a rate, which must fall to 0 even if they never run again

    def hasten(self, pid: int) -> None:
        self._last[pid] = self._last[pid]._replace(next_read=0)

    def due(self, ran: Iterable[int], now: float) -> list[int]:
        """The pids to read now, of those that ran and those that have a rate."""
        known = self._last.get
        return [pid for pid in self._moving.union(ran) if (last := known(pid)) and last.next_read <= now]

    def read(self, process: ProcessSample, now: float) -> ProcessSample:
        """The process with its counters and its rates, or with no rates if they cannot be read."""
        pid, last = process.pid, self._last.get(process.pid)
        self._moving.discard(pid)
        try:
            io = _IO.match(self._procfs.read(pid, "io"))
        except OSError:
            io = None
        if not io:
            self._last[pid] = _Reading(now, (), now + IO_SECONDS)
            return process if process.read_rate is None else replace(process, read_rate=None, write_rate=None)
        counters = tuple(map(int, io.groups(b"0")))
        if last and last.counters and now > last.clock:
            read, written, fetched, stored = map(sub, counters, last.counters)
            # A mapped file moves through no descriptor, and a cached one through no storage.
            read, written, seconds = max(0, read, fetched), max(0, written, stored), now - last.clock
            wait = 0 if read + written >= BUSY else IO_SECONDS
        else:
            read, written, seconds, wait = 0, 0, 1, 0
        if read or written:
            self._moving.add(pid)
        self._last[pid] = _Reading(now, counters, now + wait)
        return replace(
            process,
            read_bytes=counters[0],
            written_bytes=counters[1],
            read_rate=round(read / seconds),
            write_rate=round(written / seconds),
        )

    def forget(self, process: ProcessSample) -> None:
        """Drop a reaped process. The kernel adds its counters to its parent's, who did not do that work."""
        self._moving.discard(process.pid)
        own, parent = self._last.pop(process.pid, None), self._last.get(process.ppid)
        if own and own.counters and parent:
            inherited = tuple(map(add, parent.counters, own.counters))
            self._last[process.ppid] = parent._replace(counters=inherited)
