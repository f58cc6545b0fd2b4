"""Checks each trend against the latest readings, and blends those that hold into one projection."""

import math
from collections.abc import Iterator
from itertools import pairwise

import msgspec

from jobtop.analysis.forecasting.buckets import Bucket, Buckets, Point
from jobtop.analysis.forecasting.trends import BEYOND_CHANCE, Rises, Trend, find_rises

STALLED = 0.25  # share of its rate below which a rise has stopped
OVERTAKEN = 3.0  # a later rise this many times as fast is a new leak, and replaces the old one
EXACT = 0.015  # among rates known this well, the longer window is simply the better one
OUTWEIGHED = 10.0  # a trend with under a tenth of the best one's weight is not worth its cost
SLOWING = 0.25  # share of its rate that a rise must lose over its span to be taken as levelling off
HOLD_SHARE = 0.25  # share of its span for which a trend outlives its window, so that it does not flicker


class Projection(msgspec.Struct, frozen=True, gc=False):
    """Where the peaks are and where they are going, as seen at time `at`."""

    at: float
    level: float
    top: float  # the highest of the latest peaks themselves
    rate: float
    decay: float
    span: float  # seconds of evidence
    error: float  # of the rate, as a share of it
    disagreement: float  # among the windows' rates, as a share too
    slack: float  # seconds by which a peak may come early or late
    ceiling: float  # how much more they rise before they level off; infinite if they show no sign of it
    floor: float


class _Progress(msgspec.Struct, frozen=True, gc=False):
    """The peak of the last three buckets of a scale, against that of the three before."""

    seconds: float
    peak: Point
    gain: float
    drop: float  # the deepest from one bucket to the next
    next_drop: float
    gain_without_drop: float


class _Candidate(msgspec.Struct, frozen=True, gc=False):
    """A trend that still holds, and its weight in the blend."""

    trend: Trend
    shift: float  # how far the latest peak is off the trend, beyond its scatter
    weight: float
    top: float  # the highest of the latest peaks
    surges: bool  # the last readings are all far above it


class TrendSelector:
    """Chooses the trends of a history. Work on a scale is redone only when that scale has a new bucket."""

    def __init__(self, history: Buckets) -> None:
        self._history = history
        self._rises: dict[int, tuple[Bucket, Rises]] = {}
        self._progress: dict[int, tuple[Bucket, _Progress]] = {}
        self._best: Trend | None = None

    def select(self, now: float) -> Projection | None:
        recent = [bucket.peak for bucket in self._history.scales[0][-3:]]
        sustained = min(recent, key=lambda peak: peak[1])
        highest = max(used for _, used in recent)
        candidates: list[_Candidate] = []  # the weightiest first
        for scale in reversed(range(len(self._history.scales))):
            heaviest = (now - self._history.scales[scale][0].peak[0]) / EXACT**2
            if candidates and not candidates[0].surges and heaviest * OUTWEIGHED < candidates[0].weight:
                break  # no shorter window can count, and nothing new is pushing the peaks up
            rises = self._rises_at(scale)
            for trend in rises.trends:
                if candidate := self._candidate(trend, sustained):
                    candidates = _ranked([*(v for v in candidates if not _is_overtaken(v, trend)), candidate])
            if highest <= rises.sawtooth_level:
                break
        best = self._best
        held = self._candidate(best, sustained) if best and now - best.end < HOLD_SHARE * best.span else None
        if held and all(
            v.weight * OUTWEIGHED < held.weight and not _is_overtaken(held, v.trend) for v in candidates
        ):
            candidates = [held]
        self._best = candidates[0].trend if candidates else None
        return _blend(candidates, now) if candidates else None

    def _rises_at(self, scale: int) -> Rises:
        last = self._history.scales[scale][-1]
        if scale not in self._rises or self._rises[scale][0] is not last:
            self._rises[scale] = last, find_rises(self._history, scale)
        return self._rises[scale][1]

    def _recent_progress(self) -> Iterator[_Progress]:
        for scale, buckets in enumerate(self._history.scales):
            if len(buckets) < 6:
                return
            if scale not in self._progress or self._progress[scale][0] is not buckets[-1]:
                self._progress[scale] = buckets[-1], _progress(buckets[-6:])
            yield self._progress[scale][1]

    def _candidate(self, trend: Trend, sustained: Point) -> _Candidate | None:
        """The trend with its weight, or None if it has stalled at any scale from its timeout up.

        The finest scale sees a clean leak stop within seconds. Under noise, only a coarser one can tell.
        """
        curve, span, chance = trend.curve, trend.span, BEYOND_CHANCE * trend.noise
        latest, top = None, sustained[1]
        for progress in self._recent_progress():
            if progress.seconds < trend.timeout:
                continue
            if latest and progress.seconds > span / 2:
                break
            # Such as another process ending. A drop that undoes much of the rise is the end of it.
            lone_drop = progress.next_drop <= chance < progress.drop < curve.pace * span / 3
            due = curve.rate * progress.seconds
            if (progress.gain_without_drop if lone_drop else progress.gain) < min(
                STALLED * due, due - chance
            ):
                return None
            latest, top = latest or progress.peak, max(top, progress.peak[1])
        off = latest[1] - trend.level(latest[0]) if latest else 0.0
        surge = sustained[1] - trend.level(sustained[0])  # which a coarse scale is slow to show
        off = max(off, surge)
        shift = math.copysign(max(0.0, abs(off) - 2 * curve.scatter), off)
        error = math.hypot(EXACT, trend.error, shift / (2 * curve.pace * span))
        return _Candidate(trend, shift, span / error**2, top, surges=surge > BEYOND_CHANCE * curve.scatter)


def _progress(six: list[Bucket]) -> _Progress:
    peaks = [bucket.peak[1] for bucket in six]
    drops = [before - after for before, after in pairwise(peaks)]
    *_, next_drop, drop = sorted(drops)
    after = drops.index(drop) + 1
    closed = [peak - drop for peak in peaks[:after]] + peaks[after:]
    return _Progress(
        seconds=six[-1].end - six[2].end,
        peak=six[peaks.index(max(peaks[3:]), 3)].peak,
        gain=max(peaks[3:]) - max(peaks[:3]),
        drop=drop,
        next_drop=next_drop,
        gain_without_drop=max(closed[3:]) - max(closed[:3]),
    )


def _is_overtaken(candidate: _Candidate, later: Trend) -> bool:
    return candidate.surges and later.curve.pace > OVERTAKEN * candidate.trend.curve.rate


def _ranked(candidates: list[_Candidate]) -> list[_Candidate]:
    candidates.sort(key=lambda candidate: -candidate.weight)
    return [candidate for candidate in candidates if candidate.weight * OUTWEIGHED >= candidates[0].weight]


def _blend(candidates: list[_Candidate], now: float) -> Projection:
    total = sum(candidate.weight for candidate in candidates)
    rate = sum(candidate.weight * candidate.trend.curve.rate for candidate in candidates) / total
    disagreement = math.sqrt(
        sum(candidate.weight * (candidate.trend.curve.rate / rate - 1) ** 2 for candidate in candidates)
        / total
    )
    decay = sum(candidate.weight * candidate.trend.curve.decay for candidate in candidates) / total
    best = candidates[0].trend
    levels_off = min(decay, best.curve.decay) * best.span > SLOWING
    return Projection(
        at=now,
        level=sum(
            candidate.weight * (candidate.trend.level(now) + candidate.shift) for candidate in candidates
        )
        / total,
        top=candidates[0].top,
        rate=rate,
        decay=decay,
        span=now - best.start,
        error=best.error,
        disagreement=disagreement,
        slack=1.5 * best.curve.scatter / rate + best.timeout / 2,
        ceiling=best.curve.rate / best.curve.decay if levels_off else math.inf,
        floor=best.floor,
    )
