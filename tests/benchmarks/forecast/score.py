"""Score jobtop's time-to-OOM forecaster beside straight-line fits over a trailing window.

    python -m tests.benchmarks.forecast.score [--seed N...] [--irregular | --traces DIR] [--json]

hit:         on a doomed trace, at 40% to 80% of its life, the forecast is within 25%
             of the time really left. No forecast is a miss.
false alarm: on a healthy trace, at 10% to 90% of its length, the forecast is shorter
             than the whole trace.
covered:     the time really left lies between `earliest` and `latest`; `width` is the
             median of (latest - earliest) / time left.

A recorded trace that levels off is healthy under a limit of 1.25 times its peak. One that
leaks is doomed under each of several limits: the highest it had been by 60%, 70%, ... of
its length. DIR holds NAME.csv (seconds,bytes) and labels.tsv (name, fate, from, until),
where a fate is `leaks` or `levels`; record.py writes such a folder.
"""

import argparse
import csv
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, linear_regression, median
from typing import Any

from jobtop import Forecast, Forecaster
from tests.benchmarks.forecast import irregular, shapes
from tests.benchmarks.forecast.shapes import Trace

DOOMED_AT = (0.4, 0.5, 0.6, 0.7, 0.8)
HEALTHY_AT = tuple(i / 20 for i in range(2, 19))


class StraightLine:
    """Least squares over a trailing window, which is what PromQL's predict_linear computes."""

    def __init__(self, window: float = math.inf, share: float = 1.0, min_readings: int = 2) -> None:
        """The window is the last `window` seconds, or the last `share` of the run so far if that is less."""
        self.window, self.share, self.min_readings = window, share, min_readings
        self.samples: list[tuple[float, int]] = []

    def add(self, seconds: float, used: int) -> None:
        self.samples.append((seconds, used))

    def forecast(self, limit: int) -> Forecast | None:
        now = self.samples[-1][0]
        window = min(self.window, self.share * (now - self.samples[0][0]))
        recent = [(t - now, used) for t, used in self.samples if now - t <= window]
        if len(recent) < self.min_readings:
            return None
        slope, level = linear_regression(*zip(*recent, strict=True))
        if slope <= 0:
            return None
        left = max(0.0, (limit - level) / slope)
        return Forecast(seconds=left, earliest=left, latest=left)


def recorded(folder: Path) -> Iterator[Trace]:
    with (folder / "labels.tsv").open(newline="") as file:
        labels = list(csv.DictReader(file, delimiter="\t"))
    for label in labels:
        with (folder / f"{label['name']}.csv").open(newline="") as file:
            rows = [(float(row["seconds"]), int(row["bytes"])) for row in csv.DictReader(file)]
        samples = [(t, u) for t, u in rows if float(label["from"]) <= t <= float(label["until"])]
        used = [u for _, u in samples]
        if label["fate"] == "levels":
            yield Trace(label["name"], samples, int(max(used) * 1.25), doomed=False)
            continue
        for limit in sorted({max(used[: len(used) * tenths // 10]) for tenths in range(6, 11)}):
            end = used.index(limit)
            if end >= len(used) / 2:
                yield Trace(label["name"], samples[: end + 1], limit, doomed=True)


def forecasts(make: Callable[[], Any], trace: Trace) -> Iterator[tuple[float, Any]]:
    stops = {int(len(trace.samples) * at) for at in (DOOMED_AT if trace.doomed else HEALTHY_AT)}
    forecaster = make()
    for i, (seconds, used) in enumerate(trace.samples[: max(stops) + 1]):
        forecaster.add(seconds, used)
        if i in stops:
            yield trace.samples[-1][0] - seconds, forecaster.forecast(trace.limit)


def score(make: Callable[[], Any], traces: list[Trace]) -> dict[str, Any]:
    hits, alarms, covered, widths = [], [], [], []
    by_shape = defaultdict(list)
    for trace in traces:
        length = trace.samples[-1][0] - trace.samples[0][0]
        for left, forecast in forecasts(make, trace):
            given = forecast is not None
            if trace.doomed:
                outcome = given and abs(forecast.seconds - left) <= 0.25 * left
                hits.append(outcome)
                if given:
                    latest = math.inf if forecast.latest is None else forecast.latest
                    covered.append(forecast.earliest <= left <= latest)
                    widths.append((latest - forecast.earliest) / left)
            else:
                outcome = given and forecast.seconds < length
                alarms.append(outcome)
            by_shape[trace.shape].append(outcome)
    return {
        "hits": fmean(hits or [0]),
        "false_alarms": fmean(alarms or [0]),
        "covered": fmean(covered or [0]),
        "width": median(widths or [0]),
        "by_shape": {shape: round(fmean(outcomes), 2) for shape, outcomes in by_shape.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--irregular", action="store_true", help="score the shapes in irregular.py")
    source.add_argument("--traces", type=Path, help="score recorded traces, not synthetic ones")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    generate = irregular.traces if args.irregular else shapes.traces
    traces = list(recorded(args.traces)) if args.traces else [t for seed in args.seed for t in generate(seed)]
    entrants = {
        "forecaster": Forecaster,
        "line, 5 min": partial(StraightLine, 300),
        "line, 1 h": partial(StraightLine, 3600),
        "line, all": partial(StraightLine, math.inf),
    }
    scores = {name: score(make, traces) for name, make in entrants.items()}
    if args.json:
        print(json.dumps(scores))
        return
    print(f"{'':12} {'hits':>6} {'false alarms':>13} {'covered':>8} {'width':>6}")
    for name, s in scores.items():
        print(f"{name:12} {s['hits']:6.1%} {s['false_alarms']:13.1%}"
              f" {s['covered']:8.1%} {s['width']:6.2f}")  # fmt: skip
    print("\nforecaster by shape (hits where doomed, false alarms where healthy):")
    for shape, share in scores["forecaster"]["by_shape"].items():
        print(f"  {shape:24} {share:4.0%}")


if __name__ == "__main__":
    main()
