"""Tells which of many series keep rising. A series that does not move costs nothing."""

from collections.abc import Hashable
from itertools import pairwise
from typing import Generic, TypeVar

from jobtop.analysis.history import History
from jobtop.units import MIB

K = TypeVar("K", bound=Hashable)

MIN_WINDOW = 4  # seconds; windows grow threefold from the whole history down to this
PARTS = 4  # a jump raises one part's peak, and a leak raises them all
MIN_RISE, MIN_SHARE = MIB // 2, 0.001  # less over a whole window is an allocator's noise
EVENNESS = 0.25  # the smallest rise against the middle one; less is a warm-up that is ending
LOOKBACK = 10  # windows in which no higher peak may lie, or this is one tooth of a saw
CHECK_SECONDS = 2
MIN_PAUSE = 4  # seconds without a new high that any leak is allowed


class Growth(Generic[K]):
    """The rate of each series that rises steadily, by key."""

    def __init__(self) -> None:
        self.rates: dict[K, float] = {}
        self._histories: dict[K, History] = {}
        self._due: dict[K, float] = {}

    def add(self, key: K, clock: float, value: int) -> None:
        if (history := self._histories.get(key)) is None:
            history = self._histories[key] = History()
        elif value > history.last:  # a fall starts no growth, and a series that has a rate is due anyway
            self._due.setdefault(key, clock)
        history.add(clock, value)

    def forget(self, key: K) -> None:
        for table in (self.rates, self._histories, self._due):
            table.pop(key, None)

    def keep_only(self, keys: set[K]) -> None:
        for key in self._histories.keys() - keys:
            self.forget(key)

    def refresh(self, clock: float) -> set[K]:
        """Work out the rates that are due, and return the keys whose rate changed."""
        changed = set()
        for key in [key for key, due in self._due.items() if due <= clock]:
            rate = steady_growth(self._histories[key], clock)
            if rate != self.rates.get(key):
                changed.add(key)
            if rate:
                self.rates[key], self._due[key] = rate, clock + CHECK_SECONDS
            else:
                self.rates.pop(key, None)
                del self._due[key]
        return changed


def steady_growth(history: History, now: float) -> float | None:
    """The growth in bytes a second, over the longest window in which the peaks rise evenly."""
    window = now - (now if history.start is None else history.start)
    while window >= MIN_WINDOW:
        peaks = [peak or 0.0 for peak in history.peaks(now - window, now, PARTS)]
        if peaks[-1] - peaks[0] < max(MIN_RISE, MIN_SHARE * peaks[-1]):
            if peaks[-1] >= peaks[0]:
                return None  # no shorter window can hold more of a rise
        else:
            smallest, middle, largest = sorted(later - earlier for earlier, later in pairwise(peaks))
            if smallest > EVENNESS * middle > 0 and not _has_stopped(history, now - window / 2, now):
                rise = middle if largest > 2 * middle else (smallest + middle + largest) / 3  # skip a jump
                earlier_peak = history.peaks(now - LOOKBACK * window, now, 1)[0] or 0.0
                return float(f"{rise * PARTS / window:.2g}") if peaks[-1] >= earlier_peak else None
        window /= 3
    return None


def _has_stopped(history: History, start: float, now: float) -> bool:
    """Whether its last new high is over twice as old as the longest wait for one since `start`."""
    points = history.points
    top, last, longest = -1.0, start, 0.0
    for clock, value in zip(points[::2], points[1::2], strict=True):
        if clock >= start and value > top:
            top, last, longest = value, clock, max(longest, clock - last)
    return now - last > max(MIN_PAUSE, 2 * longest)
