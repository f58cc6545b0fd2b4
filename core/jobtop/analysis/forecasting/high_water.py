"""Follows the highest reading so far, for a series that is too ragged for any window to show a trend."""

import math
from bisect import bisect_right
from itertools import pairwise

from jobtop.analysis.forecasting.buckets import Point
from jobtop.analysis.forecasting.curves import MIN_RISES, count_rises, fit_line
from jobtop.analysis.forecasting.projection import Projection

WINDOW = 0.55  # share of the time watched; what came before it may be a start-up
STEPS = 12  # into which the window is cut; each third of them must gain
DETAIL = 100  # highs that are closer together than the time watched over this count as one
MIN_READINGS = 30
MIN_GAIN, MIN_LATEST_GAIN = 0.15, 0.35  # of the mean gain, for each third and for the latest
NOISE = 0.005  # of the mark; the highest reading of a flat series creeps up by less
SHRINKING = 0.8  # gains that fall to this share from third to third add up to a ceiling
MAX_WAIT = 1.5  # times the longest recent wait for a new high, after which the rise has stopped
ERROR = 0.1  # of the rate, as a share of it; a running maximum is smooth, so its own scatter flatters


class HighWater:
    """The high-water mark of one series, whose time starts at zero."""

    def __init__(self) -> None:
        self._highs: list[Point] = []  # from the last one before the window
        self._count = 0

    @property
    def mark(self) -> Point:
        return self._highs[-1]

    def add(self, reading: Point) -> None:
        self._count += 1
        (now, used), highs = reading, self._highs
        if highs and used <= highs[-1][1]:
            return
        if len(highs) > 1 and highs[-1][0] - highs[-2][0] < now / DETAIL:
            highs.pop()
        highs.append(reading)
        while len(highs) > 1 and highs[1][0] < (1 - WINDOW) * now:
            del highs[0]

    def longest_wait(self, since: float) -> float:
        """The longest that a high stood, among those that were beaten after `since`."""
        return max((end - start for (start, _), (end, _) in pairwise(self._highs) if end > since), default=0)

    def project(self, now: float) -> Projection | None:
        """Where the mark is going, or None unless it has risen all through the window and still does."""
        span, highs, (at, mark) = WINDOW * now, self._highs, self.mark
        if self._count < MIN_READINGS or at < now - span / 3 or mark - highs[0][1] < 3 * NOISE * mark:
            return None
        times = [now - span * (1 - step / STEPS) for step in range(STEPS + 1)]
        points = [(t, highs[max(0, bisect_right(highs, (t, math.inf)) - 1)][1]) for t in times]
        gains = [after - before for (_, before), (_, after) in pairwise(points[:: STEPS // 3])]
        mean = sum(gains) / 3
        if min(gains) <= MIN_GAIN * mean or gains[-1] <= MIN_LATEST_GAIN * mean or mean < NOISE * mark:
            return None
        if count_rises(points) < MIN_RISES or now - at > MAX_WAIT * self.longest_wait(now - span / 2):
            return None
        line, ratio = fit_line(points), math.sqrt(gains[-1] / gains[0])
        return Projection(
            at=now,
            level=max(mark, line.level + line.rate * (now - line.at)),
            top=mark,
            rate=line.rate,
            decay=0.0,
            span=span,
            error=ERROR,
            disagreement=0.0,
            slack=0.0,
            ceiling=gains[-1] * ratio / (1 - ratio) if ratio < SHRINKING else math.inf,
            floor=0.0,
        )
