"""Finds the lasting rises of a series' peaks, one for each window of recent history that shows one."""

import math
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

import msgspec

from jobtop.analysis.forecasting.buckets import BUCKETS_PER_SCALE, Bucket, Buckets, Point
from jobtop.analysis.forecasting.curves import MIN_POINTS, Curve, count_rises, fit_line, fit_rise, jitter

WINDOWS = (
    BUCKETS_PER_SCALE,
    16,
    11,
)  # in buckets; as the scales double, each span is about 1.4 times the next
FINEST_WINDOWS = (*WINDOWS, 8, MIN_POINTS)  # single readings have no finer scale to leave these to
MIN_SECONDS = 4.0  # a briefer rise is one allocation being filled
MIN_TIMEOUT = 2.5  # seconds; a cgroup's figures can stand still for 2
RAGGED_RISES = 3.5  # peaks with fewer rises are a few steps, which the means would smear into a slope
BEYOND_CHANCE = 3.5  # standard deviations


class Trend(msgspec.Struct, frozen=True, gc=False):
    """The rise of the peaks from `start` to `end`."""

    start: float
    end: float
    curve: Curve
    error: float  # of the rate, as a share of it
    noise: float  # of the peaks, in bytes
    timeout: float  # seconds without a new high that are usual for this series
    floor: float  # under this level, whatever grew is gone

    @property
    def span(self) -> float:
        return self.end - self.start

    def level(self, at: float) -> float:
        return self.curve.level + self.curve.rate * (at - self.end)


class Rises(msgspec.Struct, frozen=True, gc=False):
    """The trends that the windows of one scale show."""

    trends: list[Trend]
    sawtooth_level: float = -math.inf  # up to this level, a shorter rise is one tooth of a sawtooth


def find_rises(history: Buckets, scale: int) -> Rises:
    """Try the windows that end with the latest bucket of a scale, longest first."""
    buckets = history.scales[scale]
    sizes = {min(size, len(buckets)) for size in (WINDOWS if scale else FINEST_WINDOWS)}
    trends: list[Trend] = []
    for size in sorted(sizes, reverse=True):
        window = buckets[-size:]
        if size >= MIN_POINTS and _may_rise(window) and (trend := _trend(window)):
            if _is_sawtooth(window, trend.curve.level, history):
                return Rises(trends, sawtooth_level=trend.level(trend.end + trend.span / 2))
            trends.append(trend)
    return Rises(trends)


def _may_rise(window: list[Bucket]) -> bool:
    """A cheap test that flat, noisy and falling series fail: is each bucket above that half a window ago?"""
    misses = len(window) // 16  # only a long window can afford one
    peaks = means = 0
    for before, after in zip(window, window[(len(window) + 1) // 2 :], strict=False):
        peaks += after.peak[1] <= before.peak[1]
        means += after.mean[1] <= before.mean[1]
        if peaks > misses < means:
            return False
    return True


def _trend(window: list[Bucket]) -> Trend | None:
    peaks = [bucket.peak for bucket in window]
    start, end = peaks[0][0], window[-1].end
    if end - start < MIN_SECONDS:
        return None
    noise = jitter(peaks)
    guide = curve = fit_rise(peaks, end)
    # Random spikes make the peaks ragged, and then the means tell the rate better.
    means = [bucket.mean for bucket in window]
    if means != peaks and jitter(means) < noise and count_rises(peaks) > RAGGED_RISES:
        below = fit_rise(means, end)
        if (
            below
            and not (curve and curve.scatter <= below.scatter)
            and (lifted := _lift(below, means, peaks))
        ):
            guide, curve = below, lifted
    if guide is None or curve is None:
        return None
    return Trend(
        start,
        end,
        curve,
        error=guide.scatter / (curve.pace * (end - start)) * math.sqrt(12 / len(window)),  # of least squares
        noise=noise,
        timeout=min(max(2 * median([bucket.wait for bucket in window]), MIN_TIMEOUT), (end - start) / 4),
        floor=min(bucket.low[1] for bucket in window[len(window) // 3 : -2]) - BEYOND_CHANCE * curve.scatter,
    )


def _lift(curve: Curve, means: list[Point], peaks: list[Point]) -> Curve | None:
    """The curve of the means, raised to the peaks. None if the peaks do not rise along with it."""
    line = fit_line(peaks)
    if line.rate <= 0 or abs(line.rate - curve.pace) > BEYOND_CHANCE * line.error:
        return None
    heights = [y - mean - curve.pace * (t - at) for (t, y), (at, mean) in zip(peaks, means, strict=True)]
    height = median(heights)
    deviation = 1.5 * median([abs(each - height) for each in heights])  # standard, if Gaussian
    scatter = math.hypot(curve.scatter, deviation)
    return msgspec.structs.replace(curve, level=curve.level + height, scatter=scatter)


def _is_sawtooth(window: list[Bucket], level: float, history: Buckets) -> bool:
    """Whether the series has twice been about this high and fallen back, and that rhythm still holds."""
    peaks = [bucket.peak for bucket in window]
    swing = (max(y for _, y in peaks) - min(y for _, y in peaks)) / 2
    began = max((t for (_, before), (t, y) in pairwise(peaks) if before - y > swing), default=peaks[0][0])
    # Following the peaks already allows for falls that fit inside a bucket.
    allowed = median([bucket.peak[1] - bucket.low[1] for bucket in window])
    tops = [
        t
        for (t, top), depth in _falls(history, swing + allowed)
        # Teeth differ in height, so each one excuses a rise to half its depth above its top.
        if t < began and top + max(0.0, depth / 2 - allowed) >= level - swing
    ]
    return len(tops) >= 2 and began - tops[-1] <= 2 * max(b - a for a, b in pairwise(tops))


def _falls(history: Buckets, least: float) -> Iterator[tuple[Point, float]]:
    """The top and the depth of each fall of more than `least`. A fall ends when half is regained."""
    top, bottom = (0.0, -math.inf), math.inf
    for point in history.extremes():
        y = point[1]
        depth = top[1] - bottom
        if depth > least and y > bottom + max(least, depth / 2):
            yield top, depth
        elif y < top[1]:
            bottom = min(bottom, y)
            continue
        top, bottom = point, y
    if top[1] - bottom > least:
        yield top, top[1] - bottom
