"""Harder synthetic traces: leaks that bend or vary, and healthy jobs that look like leaks for a while."""

import math
import random
from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate

from tests.benchmarks.forecast.shapes import GIB, Curve, Trace

STEPS = 1000  # of a tabulated curve, in one life


def _interpolated(values: list[float]) -> Curve:
    def curve(x: float) -> float:
        i, part = int(x * STEPS), x * STEPS % 1
        return values[i] + (values[i + 1] - values[i]) * part

    return curve


def _wander(r: random.Random, size: float, memory: float) -> list[float]:
    """A random walk that is drawn back to zero, over two lives."""
    kept = math.exp(-1 / (memory * STEPS))
    shocks = [r.gauss(0, size * math.sqrt(1 - kept**2)) for _ in range(2 * STEPS)]
    return list(accumulate(shocks, lambda x, shock: kept * x + shock, initial=r.gauss(0, size)))


def _after_warm_up(r: random.Random, leak: Curve) -> Curve:
    base, ramp = r.uniform(0.1, 0.6), r.uniform(0.005, 0.05)
    return lambda x: base * min(1, x / ramp) + (1 - base) * leak(x)


def concave_leak(r: random.Random) -> Curve:
    power = r.uniform(0.55, 0.9)
    return _after_warm_up(r, lambda x: x**power)


def convex_leak(r: random.Random) -> Curve:
    power = r.uniform(1.1, 1.8)
    return _after_warm_up(r, lambda x: x**power)


def leak_at_wandering_rate(r: random.Random) -> Curve:
    total = _interpolated(
        list(accumulate(map(math.exp, _wander(r, r.uniform(0.2, 0.6), r.uniform(0.01, 0.15)))))
    )
    return _after_warm_up(r, lambda x: total(x) / total(1))


def leak_in_random_chunks(r: random.Random) -> Curve:
    times = sorted(r.uniform(0, 2) for _ in range(r.randint(60, 300)))
    return _after_warm_up(r, lambda x: bisect(times, x) / bisect(times, 1))


def leak_with_pauses(r: random.Random) -> Curve:
    cycles, busy = r.uniform(8, 25), r.uniform(0.6, 0.9)

    def total(x: float) -> float:
        return int(x * cycles) + min(1, x * cycles % 1 / busy)

    return _after_warm_up(r, lambda x: total(x) / total(1))


def leak_under_wander(r: random.Random) -> Curve:
    wander = _interpolated(_wander(r, r.uniform(0.005, 0.025), 0.01))
    return _after_warm_up(r, lambda x: x + wander(x))


def level_wander(r: random.Random) -> Curve:
    wander = _interpolated(_wander(r, r.uniform(0.005, 0.04), r.uniform(0.005, 0.1)))
    return lambda x: (0.75 + wander(x)) * min(1, x / 0.02)


def warm_up_in_steps(r: random.Random) -> Curve:
    times = sorted(r.expovariate(6) for _ in range(r.randint(3, 10)))
    return lambda x: 0.3 + 0.5 * bisect(times, x) / len(times)


def phases(r: random.Random) -> Curve:
    times, ramp = [0, *sorted(r.random() for _ in range(6))], r.uniform(0.002, 0.02)
    levels = [0, *(r.uniform(0.3, 0.8) for _ in times)]

    def curve(x: float) -> float:
        i = bisect(times, x) - 1
        return levels[i] + (levels[i + 1] - levels[i]) * min(1, (x - times[i]) / ramp)

    return curve


def uneven_sawtooth(r: random.Random) -> Curve:
    times = [0, *accumulate(r.uniform(0.01, 0.06) for _ in range(120))]
    heights = [r.uniform(0.3, 0.45) for _ in times]

    def curve(x: float) -> float:
        i = bisect(times, x) - 1
        return 0.35 + heights[i] * (x - times[i]) / (times[i + 1] - times[i])

    return curve


def slowly_saturating(r: random.Random) -> Curve:
    half = r.uniform(0.01, 0.06)
    return lambda x: 0.8 * (1 + half) * x / (x + half)


DOOMED = (concave_leak, convex_leak, leak_at_wandering_rate, leak_in_random_chunks, leak_with_pauses,
          leak_under_wander)  # fmt: skip
HEALTHY = (level_wander, warm_up_in_steps, phases, uneven_sawtooth, slowly_saturating)


def traces(seed: int, each: int = 10) -> Iterator[Trace]:
    r, limit = random.Random(seed), 16 * GIB
    for shape in (DOOMED + HEALTHY) * each:
        curve, doomed = shape(r), shape in DOOMED
        count, interval, noise = r.choice((300, 1000, 3000)), r.choice((2, 5)), r.choice((0, 0.0002, 0.002))
        samples = []
        for i in range(2 * count if doomed else count):
            samples.append((i * interval, max(0, int((curve(i / count) + r.gauss(0, noise)) * limit))))
            if samples[-1][1] >= limit:
                break
        yield Trace(shape.__name__, samples, limit, doomed)
