"""What the heap limit of `jobtop run` costs a Julia job that fits. Exits 1 if it misses the target.

unshare -pf --mount-proc --kill-child python -m tests.benchmarks.julia_heap
"""

import statistics
import subprocess
import sys

from tests.support.needs import INSTALLED
from tests.support.processes import JOBTOP, WORKLOADS

ROUNDS = 5
HELD, GARBAGE = 600, 6000  # MiB
TARGET = 1.2  # times the CPU time of the same job alone


def measure(*command):
    """The job's CPU seconds and its peak RSS in MiB."""
    job = [*command, WORKLOADS / "steady.jl", str(HELD), str(GARBAGE)]
    seconds, _, peak = subprocess.check_output(job, stderr=subprocess.DEVNULL).split()
    return float(seconds), int(peak)


def ratios(julia):
    """Each limit is a multiple of the job's own peak. Under the last, the job alone would be killed."""
    rounds = {4: [], 1: [], 0.8: []}
    for _ in range(ROUNDS):
        alone, peak = measure(julia)
        for times, results in rounds.items():
            results.append(measure(JOBTOP, "run", "--limit", f"{int(peak * times)}M", "--", julia)[0] / alone)
    return {times: statistics.median(results) for times, results in rounds.items()}


def main():
    missed = False
    for name in ("julia", "julia-1.10"):
        for times, ratio in ratios(INSTALLED / name / "bin/julia").items():
            missed |= ratio > TARGET
            verdict = "MISSES" if ratio > TARGET else "within"
            print(
                f"{name:<11} limit {times:>3} x its peak: {ratio:5.2f} x its CPU  {verdict} {TARGET}",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
