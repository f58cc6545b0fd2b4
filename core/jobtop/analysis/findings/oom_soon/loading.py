"""Tells a job that is loading its model, and will stop growing, from one that leaks."""

from collections.abc import Iterable
from typing import NamedTuple

from jobtop.analysis.findings.rule import RuleContext
from jobtop.sample import ProcessId, ProcessSample
from jobtop.snapshot import Limit
from jobtop.units import MIB, MINUTE

LOADING_SECONDS = 10 * MINUTE  # a large model takes that long to come off a network file system
MIN_READ = 0.5  # of what a loading process holds: weights widen from 16 bits to 32
MAX_READ = 10  # times what it holds: weights narrow from 32 bits to 4. More is a stream of data
PAUSE_SECONDS = 30  # in which it may unpack or upload what it has read, without reading more


class _ReadProgress(NamedTuple):
    """A process's figures at the last time that its reading kept up with its growth."""

    clock: float
    has_read: int
    holds: int


class Loading:
    """Follows how much each growing process has read."""

    def __init__(self) -> None:
        self._marks: dict[tuple[str, ProcessId], _ReadProgress] = {}

    def limits(self, context: RuleContext, near: Iterable[Limit]) -> set[str]:
        """The names of the limits that only loading processes drive. Call it every tick."""
        before, self._marks = self._marks, {}
        now, names = context.sample.clock, set()
        for limit in near:
            loads = []
            for process in map(context.tree.processes.__getitem__, limit.growing):
                holds = (
                    (context.processes[process.pid].gpu_memory or 0) if limit.kind == "gpu" else process.held
                )
                this = _ReadProgress(now, (process.read_bytes or 0) + process.cache, holds)
                last = before.get((limit.name, process.id), this)
                # Mapped files come and go with each shard, so a fall is reading too.
                if abs(this.has_read - last.has_read) >= MIN_READ * max(MIB, holds - last.holds):
                    last = this
                self._marks[limit.name, process.id] = last
                loads.append(now - last.clock < PAUSE_SECONDS and _holds_what_it_read(process, this))
            if loads and all(loads):
                names.add(limit.name)
        return names


def _holds_what_it_read(process: ProcessSample, mark: _ReadProgress) -> bool:
    streams = (process.read_bytes or 0) > MAX_READ * max(mark.holds, process.held)
    is_young = mark.clock - process.start_time < LOADING_SECONDS
    return is_young and not streams and mark.has_read >= MIN_READ * mark.holds
