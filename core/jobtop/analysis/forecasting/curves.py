"""Tests whether a few points rise beyond chance, and fits a curve to them."""

import math
from itertools import pairwise
from statistics import median

import msgspec

from jobtop.analysis.forecasting.buckets import Point

MIN_POINTS = 6
EVIDENCE = 7.0  # log likelihood ratio of a rise over a flat line: about 1,000 to 1
LONG_SECONDS, LONG_EVIDENCE = 1200, 5.0  # long windows are few, so chance has fewer tries: 150 to 1
MIN_RISES = 4.5  # up to four steps are phases of a job; five are a staircase
JUMP = 3.0  # a step this many times as far off the pace as all the ordinary ones is a one-off
BEND = 2.5  # standard errors by which the rates of the two halves must differ
KINK = 1.5  # a rate that grows e**1.5-fold is a new leak, which a shorter window describes
LEVELLED = 10.0  # a rate that has shrunk e**10-fold is no rate


class Line(msgspec.Struct, frozen=True, gc=False):
    """A least-squares line through `at`, `level`."""

    at: float
    level: float
    rate: float
    scatter: float  # standard deviation of the points about it
    error: float  # standard error of the rate


class Curve(msgspec.Struct, frozen=True, gc=False):
    """A rise whose rate changes exponentially, as it stands at one moment."""

    level: float
    rate: float
    decay: float  # share of the rate lost each second; negative when it speeds up
    pace: float  # the average rate
    scatter: float


def fit_line(points: list[Point]) -> Line:
    """Fit three or more points. Residuals that wander rather than alternate widen the error."""
    count = len(points)
    times, values = zip(*points, strict=True)
    at, level = sum(times) / count, sum(values) / count
    spread = covariance = 0.0
    for t, y in points:
        spread += (t - at) * (t - at)
        covariance += (t - at) * (y - level)
    rate = covariance / spread
    residuals = [y - level - rate * (t - at) for t, y in points]
    misfit = math.hypot(*residuals)
    roughness = math.dist(residuals[1:], residuals[:-1])
    # (1 + r) / (1 - r) for the lag-one correlation r, by way of the Durbin-Watson statistic
    redundancy = max(1.0, (2 * misfit / roughness) ** 2 - 1) if roughness else 1.0
    scatter = misfit / math.sqrt(count - 2)
    return Line(at, level, rate, scatter, scatter * math.sqrt(redundancy / spread))


def jitter(points: list[Point]) -> float:
    """The noise of the points, judged from neighbours, so that bends and jumps do not count."""
    triples = zip(points, points[1:], points[2:], strict=False)
    off = [abs(y1 - y0 - (y2 - y0) * (t1 - t0) / (t2 - t0)) for (t0, y0), (t1, y1), (t2, y2) in triples]
    return 1.2 * median(off)  # the standard deviation, if the noise is Gaussian


def count_rises(points: list[Point]) -> float:
    """The number of steps up, where small ones beside large ones count for little."""
    rises = [y1 - y0 for (_, y0), (_, y1) in pairwise(points) if y1 > y0]
    return (sum(rises) / math.hypot(*rises)) ** 2 if rises else 0.0


def fit_rise(points: list[Point], end: float) -> Curve | None:
    """The curve at time `end`, or None unless the points rise beyond chance and in many steps."""
    points = _without_jumps(points)
    if count_rises(points) < MIN_RISES:
        return None
    line = fit_line(points)
    decay = _decay(points) if line.rate > 0 else None
    if decay is None or not -KINK < decay * (end - points[0][0]) < LEVELLED:
        return None
    if decay:
        # On this clock, which is zero at `end`, the curve is a line.
        bent = fit_line([(-math.expm1(decay * (end - t)) / decay, y) for t, y in points])
        if bent.scatter < line.scatter and _is_evident(bent, points):
            # A true bend explains all that the line leaves over; a wiggle only part, and does not last.
            share = 1 - (bent.scatter / line.scatter) ** 2
            rate = line.rate * (bent.rate / line.rate) ** share
            return Curve(bent.level - bent.rate * bent.at, rate, share * decay, line.rate, bent.scatter)
    if not _is_evident(line, points):
        return None
    return Curve(line.level + line.rate * (end - line.at), line.rate, 0.0, line.rate, line.scatter)


def _is_evident(line: Line, points: list[Point]) -> bool:
    freedom = len(points) - 2
    evidence = LONG_EVIDENCE if points[-1][0] - points[0][0] >= LONG_SECONDS else EVIDENCE
    return line.rate > line.error * math.sqrt(freedom * math.expm1(2 * evidence / freedom))


def _without_jumps(points: list[Point]) -> list[Point]:
    """Close up one or two lone jumps, drops or gaps by moving what came before them."""
    steps = [(t1 - t0, y1 - y0) for (t0, y0), (t1, y1) in pairwise(points)]
    pace = median([dy / dt for dt, dy in steps])
    off = [dy - pace * dt for dt, dy in steps]
    *_, third, second, first = sorted(map(abs, off))
    ordinary = third if second > JUMP * third and len(points) > 2 * MIN_POINTS else second
    if first <= JUMP * ordinary:
        return points
    jumps = [(i, size) for i, size in enumerate(off) if abs(size) > ordinary]
    for index, size in jumps:
        points = [(t, y + size) for t, y in points[: index + 1]] + points[index + 1 :]
    return points


def _decay(points: list[Point]) -> float | None:
    """The share of the rate lost each second between the two halves; None if no one curve joins them."""
    old, new = fit_line(points[: (len(points) + 1) // 2]), fit_line(points[len(points) // 2 :])
    change, chance = abs(old.rate - new.rate), BEND * math.hypot(old.error, new.error)
    if change <= chance:
        return 0.0
    if min(old.rate, new.rate) <= 0:
        return None
    trust = 1 - (chance / change) ** 2  # grows from nothing, so that the forecast does not leap
    return trust * math.log(old.rate / new.rate) / (new.at - old.at)
