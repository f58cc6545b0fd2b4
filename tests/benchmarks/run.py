"""What `jobtop run` adds to a job: start-up time, memory and CPU. Exits 1 if it misses a target.

unshare -pf --mount-proc --kill-child python -m tests.benchmarks.run
"""

import statistics
import subprocess
import sys
import time

import psutil

from jobtop.units import MIB
from tests.support.needs import INSTALLED
from tests.support.processes import JOBTOP, WORKLOADS

ROUNDS = 15
WARM_UP, SECONDS = 5, 20
TARGETS = {"s": 0.3, "MiB": 40, "% of a core": 1}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def wall(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, **QUIET)
    return time.perf_counter() - start


def added_time(command, rounds=ROUNDS):
    """Start and end together, as the median of pairs that run back to back."""
    return statistics.median(wall([JOBTOP, "run", "--", *command]) - wall(command) for _ in range(rounds))


def footprint(*flags):
    """The summed RSS and the CPU of jobtop and its helpers, beside a job that keeps growing."""
    job = [sys.executable, str(WORKLOADS / "leak.py"), "1"]
    with subprocess.Popen([JOBTOP, "run", *flags, "--", *job], **QUIET) as run:
        time.sleep(WARM_UP)
        own = [psutil.Process(run.pid)]
        own += [child for child in own[0].children() if child.cmdline() != job]
        before = sum(sum(process.cpu_times()[:2]) for process in own)
        time.sleep(SECONDS)
        cpu = sum(sum(process.cpu_times()[:2]) for process in own) - before
        memory = sum(process.memory_info().rss for process in own)
        run.terminate()
    return memory / MIB, 100 * cpu / SECONDS


def figures():
    yield "time, `true`", added_time(["true"]), "s"
    yield "time, Python", added_time([sys.executable, "-c", "import time; time.sleep(0.5)"]), "s"
    if (julia := INSTALLED / "julia/bin/julia").exists():
        yield "time, Julia", added_time([julia, "-e", "1"], rounds=5), "s"
    for flags in ((), ("--auto-gc", "--limit", "4G")):
        memory, cpu = footprint(*flags)
        yield " ".join(["memory", *flags]), memory, "MiB"
        yield " ".join(["CPU", *flags]), cpu, "% of a core"


def main():
    missed = False
    for name, value, unit in figures():
        miss = value > TARGETS[unit]
        missed |= miss
        print(
            f"{name:<30} {value:6.2f} {unit:<12} {'MISSES' if miss else 'within'} {TARGETS[unit]}", flush=True
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
