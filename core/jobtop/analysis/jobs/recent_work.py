"""Tells whether the few processes that may be orphans have computed or written lately."""

from collections.abc import Collection
from typing import NamedTuple

from jobtop.sample.process import ProcessId, ProcessSample

BUSY_SHARE = 0.01  # of one CPU
MIN_CPU_SECONDS = 0.025  # the kernel counts in hundredths, so less may be one short wake
WINDOW_SECONDS = 90  # work counts for between one and two of these


class _Mark(NamedTuple):
    """What a process had done by some moment."""

    clock: float
    cpu_seconds: float
    written_bytes: int | None


class RecentWork:
    """The figures of each noted process at one or two earlier moments."""

    def __init__(self) -> None:
        self._marks: dict[ProcessId, list[_Mark]] = {}

    def keep_only(self, processes: Collection[ProcessId]) -> None:
        self._marks = {id: marks for id, marks in self._marks.items() if id in processes}

    def note(self, process: ProcessSample, clock: float) -> None:
        now = _Mark(clock, process.cpu_seconds, process.written_bytes)
        marks = self._marks.get(process.id) or [now]
        self._marks[process.id] = [marks[-1], now] if clock - marks[-1].clock >= WINDOW_SECONDS else marks

    def has_computed(self, process: ProcessSample, clock: float) -> bool:
        mark = self._marks[process.id][0]
        return process.cpu_seconds - mark.cpu_seconds > max(
            MIN_CPU_SECONDS, BUSY_SHARE * (clock - mark.clock)
        )

    def has_written(self, process: ProcessSample) -> bool:
        return process.written_bytes != self._marks[process.id][0].written_bytes
