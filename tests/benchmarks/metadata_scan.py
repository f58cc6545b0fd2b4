"""Times `jobtop stale` on stores of growing size, with and without a data set beside them.

Run from the repository's root: python -m tests.benchmarks.metadata_scan
"""

import json
import os
import resource
import tempfile
import time
import uuid
from pathlib import Path

from tests.support.metadata import Tao, mlflow_run, sacred_run, write
from tests.support.processes import run_jobtop

CLASSES, IMAGES = 100, 2000
REPEATS = 3


def grow(root, start, end):
    """TAO, MLflow and Sacred in equal parts. All say Running, which is the costly case."""
    for number in range(start, end):
        name = uuid.UUID(int=number)
        if number % 3 == 0:
            Tao(root, job=str(name)).logged()
        elif number % 3 == 1:
            write(
                mlflow_run(root, run=name.hex, name=f"calm-owl-{number}").parent / "metrics/loss",
                "1 2 3\n",
                age=200_000,
            )
        else:
            sacred_run(root / f"sacred/{number}")


def add_data_set(root):
    for label in range(CLASSES):
        first = write(root / f"images/{label}/0.jpg", "")
        for number in range(1, IMAGES):
            os.link(first, first.with_name(f"{number}.jpg"))


def measure(label, root, count):
    runs = []
    for _ in range(REPEATS):
        started, used = time.perf_counter(), cpu_seconds()
        result = run_jobtop("stale", "--json", root)
        runs.append((time.perf_counter() - started, cpu_seconds() - used))
        assert [file["verdict"] for file in json.loads(result.stdout)["files"]] == ["stale"] * count
    wall, cpu = map(min, zip(*runs, strict=True))
    print(f"{label:<36} {wall:5.2f} s wall {cpu:5.2f} s CPU", flush=True)
    return cpu


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        start_up, made = measure("no files", root, 0), 0
        for count in (2500, 5000, 10_000):
            grow(root, made, count)
            made = count
            cpu = measure(f"{count:,} files", root, count)
            print(f"{'':<36} {(cpu - start_up) / count * 1e6:5.0f} us of CPU a file")
        add_data_set(root)
        ratio = measure(f"{made:,} files and {CLASSES * IMAGES:,} images", root, made) / cpu
        print(f"{'':<36} {ratio:5.2f} times the CPU without them")


if __name__ == "__main__":
    main()
