"""Tells a job that is starting or loading its model, and will stop growing, from one that leaks."""

from collections.abc import Iterable
from typing import NamedTuple

from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.snapshot import Limit
from jobtop.units import MIB, MINUTE

LOADING_SECONDS = 10 * MINUTE  # a large model takes that long to come off a network file system
MIN_READ = 0.5  # of what a loading process holds: weights widen from 16 bits to 32
MAX_READ = 10  # times what it holds: weights narrow from 32 bits to 4. More is a stream of data
START_UP_SECONDS, START_UP_RATE = 40, 12 * MIB  # a second; importing a framework is faster than that
LOADING_RATE = 32 * MIB  # a second; a load goes at the pace of the disk, and a leak at that of the work
MAX_SHARE = 0.5  # of the limit; a fast leak that keeps its input must still be reported in time
PAUSE_SECONDS = 30  # in which it may unpack or upload what it has read, without reading more


class _ReadProgress(NamedTuple):
    """A process's figures at the last time that its reading kept up with its growth."""

    clock: float
    has_read: int
    holds: int


class Loading:
    """Follows how much the processes that fill one limit have read."""

    def __init__(self) -> None:
        self._marks: dict[ProcessId, _ReadProgress] = {}

    def explains(
        self, limit: Limit, growth: float, holders: Iterable[tuple[ProcessSample, int]], now: float
    ) -> bool:
        """Whether a load is all that drives the limit, given each growing process and what it holds of it."""
        before, self._marks, loads = self._marks, {}, []
        for process, holds in holders:
            this = _ReadProgress(now, (process.read_bytes or 0) + process.cache, holds)
            last = before.get(process.id, this)
            # Mapped files come and go with each shard, so a fall is reading too.
            if abs(this.has_read - last.has_read) >= MIN_READ * max(MIB, holds - last.holds):
                last = this
            self._marks[process.id] = last
            reads = now - last.clock < PAUSE_SECONDS and _holds_what_it_read(process, this)
            starts = now - process.start_time < START_UP_SECONDS
            loads.append((reads and growth >= LOADING_RATE) or (starts and growth >= START_UP_RATE))
        may_fit = (limit.used or 0) < MAX_SHARE * limit.limit
        return bool(loads) and all(loads) and may_fit


def _holds_what_it_read(process: ProcessSample, mark: _ReadProgress) -> bool:
    streams = (process.read_bytes or 0) > MAX_READ * max(mark.holds, process.held)
    is_young = mark.clock - process.start_time < LOADING_SECONDS
    return is_young and not streams and mark.has_read >= MIN_READ * mark.holds
