"""The CPU that one tick (add, forecast, growth) costs, beside a straight line over the last 5 minutes.

python -m tests.benchmarks.forecast.cost
"""

import random
import time
import tracemalloc

from jobtop import Forecaster
from tests.benchmarks.forecast.score import StraightLine

TICKS = 3600
LIMIT = 6000
SERIES = {
    "flat": lambda t: 1000,
    "noisy": lambda t: random.gauss(1000, 10),
    "sawtooth": lambda t: random.gauss(1000 + t % 47, 0.2),
    "leak": lambda t: random.gauss(1000 + t, 0.2),
    "noisy leak": lambda t: random.gauss(1000 + t, 50),
}


def tick_seconds(readings: list[float]) -> float:
    forecaster, began = Forecaster(), time.process_time()
    for t, used in enumerate(readings):
        forecaster.add(t, used)
        forecaster.forecast(LIMIT)
        forecaster.growth()
    return (time.process_time() - began) / len(readings)


def line_seconds() -> float:
    line, began = StraightLine(300), time.process_time()
    for t in range(TICKS):
        line.samples = line.samples[-300:]
        line.add(t, t)
        line.forecast(LIMIT)
    return (time.process_time() - began) / TICKS


def bytes_held(readings: int) -> int:
    tracemalloc.start()
    forecaster = Forecaster()
    for t in range(readings):
        forecaster.add(t, random.random())
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held


def main() -> None:
    random.seed(1)
    line = line_seconds()
    for name, series in SERIES.items():
        tick = tick_seconds([series(t) for t in range(TICKS)])
        print(f"{name:12} {tick * 1e6:5.0f} µs a tick, {tick / line:4.2f} of the line's")
    for hours in (1, 30):
        print(f"{bytes_held(hours * 3600) / 1024:.0f} KiB after {hours} h")


if __name__ == "__main__":
    main()
