"""Sparklines, in which a bucket shows its peak and a flat value looks flat."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jobtop.analysis.history import History
from jobtop.units import DAY, HOUR, MIB, MINUTE

Peaks = Sequence[float | None]

BLOCKS = " ▁▂▃▄▅▆▇█"
STEPS = (10, 20, 30, *(n * MINUTE for n in (1, 2, 5, 10, 20, 30)), *(n * HOUR for n in (1, 2, 6, 12)), DAY)
# With no limit to scale to, full height takes a rise of at least this much, so that noise stays flat.
MIN_RISE, MIN_SHARE = 16 * MIB, 0.25


class Window(NamedTuple):
    """The stretch of time that a sparkline covers."""

    end: float
    span: float
    buckets: int

    @classmethod
    def at(cls, clock: float, since: float | None, buckets: int, span: float | None = None) -> "Window":
        """The window that ends now. Its default span is the longest step that the history fills."""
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

    def summed(self, histories: Sequence[History]) -> Peaks:
        if len(histories) == 1:
            return self.peaks(histories[0])
        columns = zip(*map(self.peaks, histories), strict=True)
        known = ([peak for peak in column if peak is not None] for column in columns)
        return [sum(peaks) if peaks else None for peaks in known]


def sparkline(peaks: Peaks, limit: float | None = None) -> str:
    """One line of blocks, scaled from zero to the limit, or without one from the lowest value up."""
    if peaks.count(first := peaks[0]) == len(peaks) > 1:  # as most are
        return sparkline([first], limit) * len(peaks)
    if limit:
        low, rise = 0.0, limit
    else:
        known = [peak for peak in peaks if peak is not None]
        low, high = min(known, default=0), max(known, default=0)
        rise = max(high - low, MIN_SHARE * high, MIN_RISE)
    # It stops short of the full block, which would run into the row above.
    return "".join(
        [" " if peak is None else BLOCKS[1 + min(int(7 * (peak - low) / rise), 6)] for peak in peaks]
    )


def area(peaks: Peaks, limit: float, height: int) -> list[str]:
    """A sparkline of several lines, the top one first. A known value is never blank."""
    lines = range(8 * (height - 1), -1, -8)
    columns = {}
    for peak in set(peaks):
        level = 0 if peak is None else max(1, round(8 * height * peak / (limit or 1)))
        columns[peak] = [BLOCKS[min(max(level - below, 0), 8)] for below in lines]
    return list(map("".join, zip(*map(columns.__getitem__, peaks), strict=True)))
