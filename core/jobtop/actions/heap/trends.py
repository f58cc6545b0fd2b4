"""Tells growth from noise in a few readings, and works out how the whole process moved."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from jobtop.actions.heap.readings import Gap, Readings
from jobtop.units import KIB, MIB

BLOCK = 64  # bytes in a usual small object
MANY_MODULES = 20
MIN_COPY_RATE = MIB  # a second; any fork copies some pages as it allocates
CALL_GARBAGE = 6 * KIB  # what each call into the job leaves for its collector


def rises(series: Sequence[float]) -> int:
    """How often it rose, or 0 if it ever fell. A passing object may take a hundredth off it."""
    slack = (series[-1] - series[0]) / 100
    steps = [after - before for before, after in pairwise(series)]
    return sum(step > slack for step in steps) if slack > 0 and min(steps) >= -slack else 0


class Trend(NamedTuple):
    """How a figure of the whole process moved. It follows each gap's lowest, to leave out temporaries."""

    rate: float = 0.0  # a second
    change: float = 0.0
    steady: bool = False  # it grew all the time, and by more than noise does
    never_fell: bool = False
    lowest: float = 0.0
    swing: float = 0.0

    @property
    def steady_rate(self) -> float:
        return self.rate if self.steady else 0.0


def trend(gaps: Sequence[Gap], read: Callable[[Gap], Iterable[float | None]], noise: float) -> Trend:
    series = [[value for value in read(gap) if value is not None] for gap in gaps]
    if len(gaps) < 2 or not all(series):
        return Trend()
    floors, ceilings = [min(values) for values in series], [max(values) for values in series]
    change = floors[-1] - floors[0]
    rate = change / (gaps[-1].time - gaps[0].time)
    rates = [(b - a) / (y.time - x.time) for (a, x), (b, y) in pairwise(zip(floors, gaps, strict=True))]
    even = len(rates) > 2 and all(0.6 * rate < each < 1.6 * rate for each in rates)
    rising = min(rates) > 0.15 * rate and rises(ceilings) == len(rates)
    # Noise seldom gives a reading that all later ones are above, and growth does at nearly every step.
    readings = [value for values in series for value in values]
    levels = len(set(accumulate(reversed(readings), min)))
    climbing = min(rates) > 0.15 * rate and levels >= 2 * math.log(len(readings)) + 3
    steady = change >= noise and (even or rising or climbing)
    return Trend(rate, change, steady, rises(floors) > 0, min(floors), max(ceilings) - min(floors))


class Process:
    """The trends of the whole process."""

    def __init__(self, readings: Readings) -> None:
        gaps = readings.gaps
        own = 256 * KIB + CALL_GARBAGE * sum(len(gap.totals) for gap in gaps)
        self.resident = trend(gaps, lambda gap: (size.resident for size in gap.sizes), MIB)
        self.reserved = trend(gaps, lambda gap: (size.reserved for size in gap.sizes), MIB)
        self.peak = trend(gaps, lambda gap: [gap.sizes[-1].peak], MIB)
        self.in_use = trend(gaps, lambda gap: (t.malloc and t.malloc[0] for t in gap.totals), own)
        self.free = trend(gaps, lambda gap: (t.malloc and t.malloc[1] for t in gap.totals), MIB)
        self.objects = trend(gaps, lambda gap: (BLOCK * t.blocks for t in gap.totals), own)
        self.gpu = trend(gaps, lambda gap: (t.gpu for t in gap.totals), MIB)
        self.exit_handlers = trend(gaps, lambda gap: (t.exit_handlers for t in gap.totals), 3)
        copy_rates = [gap.copy_rate or 0 for gap in gaps]
        self.copy_rate = sum(copy_rates) / len(gaps) if min(copy_rates) >= MIN_COPY_RATE else 0.0
        self.size = gaps[-1].sizes[-1].resident
        self.importing = gaps[-1].totals[-1].modules - gaps[0].totals[0].modules >= MANY_MODULES
        self.collecting = gaps[-1].totals[-1].collecting

    @property
    def steady_rate(self) -> float:
        """Its growth in RAM, if that is steady. A leak that fills a heap's gaps shows only inside."""
        inside = self.in_use.steady_rate + self.objects.steady_rate
        # A healthy heap drifts a little, as malloc moves on to pages that it has not yet used.
        drifts = self.taken < self.resident.change / 2 and self.resident.change < max(8 * MIB, self.size / 30)
        return inside if drifts else max(self.resident.steady_rate, inside)

    @property
    def taken(self) -> float:
        """The memory that it newly asked for, from malloc or from the kernel."""
        if not self.reserved.lowest:
            return self.resident.change
        return max(self.in_use.change, self.reserved.change - self.free.change - self.in_use.change)

    def bears_out(self, rate: float, gpu_rate: float) -> bool:
        """Whether it grew enough for a part of it to have grown at these rates."""
        if gpu_rate > rate:
            return self.gpu == Trend() or self.gpu.rate >= gpu_rate / 4
        return max(self.resident.rate, self.in_use.rate + self.objects.rate) >= rate / 4
