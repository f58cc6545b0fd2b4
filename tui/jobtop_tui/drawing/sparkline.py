"""Sparklines that tell the truth: a bucket shows its peak, and flat looks flat."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jobtop.analysis.history import History
from jobtop.units import DAY, HOUR, MIB, MINUTE

Peaks = Sequence[float | None]

BLOCKS = " ▁▂▃▄▅▆▇█"
STEPS = (10, 20, 30, *(n * MINUTE for n in (1, 2, 5, 10, 20, 30)), *(n * HOUR for n in (1, 2, 6, 12)), DAY)
# With no limit to scale to, full height takes a rise of at least this much, so that noise stays flat.
LEAST_RISE, LEAST_SHARE = 16 * MIB, 0.25


class Window(NamedTuple):
    """The stretch of time that a sparkline covers."""

    end: float
    span: float
    buckets: int

    @classmethod
    def at(cls, clock: float, since: float | None, buckets: int, span: float | None = None) -> "Window":
        """Without a span, the longest step that the history fills."""
        if span is None:
            history = 0.0 if since is None else clock - since
            if history < STEPS[0]:
                return cls(clock, max(history, 1e-3), buckets)
            span = max(step for step in STEPS if step <= history)
        # Buckets keep their edges from tick to tick, so a line changes only when its values do.
        width = span / buckets
        return cls(math.ceil(clock / width) * width, span, buckets)

    def peaks(self, history: History) -> Peaks:
        return history.peaks(self.end - self.span, self.end, self.buckets)

    def summed(self, histories: Iterable[History]) -> Peaks:
        columns = zip(*map(self.peaks, histories), strict=True)
        known = ([peak for peak in column if peak is not None] for column in columns)
        return [sum(peaks) if peaks else None for peaks in known]


def sparkline(peaks: Peaks, limit: float | None = None) -> str:
    """Scaled from zero to the limit, or without one from the lowest value up."""
    if limit:
        return area(peaks, limit, 1)[0]
    known = [peak for peak in peaks if peak is not None]
    low, high = min(known, default=0), max(known, default=0)
    rise = max(high - low, LEAST_SHARE * high, LEAST_RISE)
    return "".join([" " if peak is None else BLOCKS[1 + int(7 * (peak - low) / rise)] for peak in peaks])


def area(peaks: Peaks, limit: float, height: int) -> list[str]:
    """A sparkline of several lines, the top one first. A known value is never blank."""
    levels = [0 if peak is None else max(1, round(8 * height * peak / (limit or 1))) for peak in peaks]
    return [
        "".join([BLOCKS[min(max(level - 8 * line, 0), 8)] for level in levels])
        for line in reversed(range(height))
    ]
