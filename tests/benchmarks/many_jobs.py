"""Runs peers.py with 200 pods or Slurm jobs, each in cgroups of its own, and prints jobtop's CPU over btop's.

The cgroups are real, have memory limits, and are laid out as the kubelet and Slurm lay theirs out. No
runtime or scheduler runs. It needs root and cgroup v1.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from jobtop.units import GIB
from tests.support.cgroups import Cgroup

LOADS = ("pods 2", "pods 5", "slurm 5", "pods 10", "slurm 10")
JOBTOP = Path(sys.executable).with_name("jobtop")


def pod(number, size):
    """The limited cgroups of a pod, and the number of processes in each leaf. Its first is `pause`."""
    folder = f"kubepods/burstable/pod{uuid.UUID(int=number)}"
    pause, main = (f"{folder}/{number:063x}{n}" for n in (0, 1))
    return [folder, main], {pause: 1, main: size - 1}


def slurm(number, size):
    folder = f"slurm/uid_0/job_{number + 1}"
    steps = [f"{folder}/step_extern", f"{folder}/step_batch"]
    return [folder, *steps], {f"{steps[0]}/task_0": 1, f"{steps[1]}/task_0": size - 1}


@contextlib.contextmanager
def cgroups(layout, jobs, size):
    """Make the cgroups below this process's own, and yield the number of processes for each leaf's folder."""
    made, leaves = {"": Cgroup()}, {}

    def make(path, limited):
        if path not in made:
            parent, _, name = path.rpartition("/")
            made[path] = Cgroup(GIB if path in limited else None, make(parent, limited), name)
        return made[path]

    try:
        for number in range(jobs):
            limited, sizes = layout(number, size)
            leaves |= {str(make(path, limited).folder): count for path, count in sizes.items() if count}
        yield leaves
    finally:
        for cgroup in reversed(made.values()):
            cgroup.remove()


def measure(load, args):
    kind, size, *kinds = load.split()
    layout = {"pods": pod, "slurm": slurm}[kind]
    with cgroups(layout, args.jobs, int(size)) as leaves, tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(leaves), file=file, flush=True)
        command = [sys.executable, Path(__file__).with_name("peers.py"), "--json", "--peers", "btop"]
        command += ["--seconds", args.seconds, "--warm-up", args.warm_up, "--cgroups", file.name]
        command += ["--processes", str(sum(leaves.values())), *(f"--{kind}" for kind in kinds)]
        monitors = json.loads(subprocess.check_output([*command, "--command", f"jobtop={args.jobtop}"]))
    ours, theirs = (monitors["monitors"][name]["cpu_ms_per_s"] for name in ("jobtop", "btop"))
    return ours, theirs, ours / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "loads", nargs="*", default=LOADS, help="'pods N' or 'slurm N', for N processes a job; add ' busy'"
    )
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seconds", default="30")
    parser.add_argument("--warm-up", default="30")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median, with the range")
    parser.add_argument("--jobtop", default=JOBTOP, metavar="COMMAND")
    args = parser.parse_args()
    print(f"{'load':14}", *(f"{column:>22}" for column in ("jobtop ms/s", "btop ms/s", "CPU/btop")))
    for load in args.loads:
        columns = zip(*(measure(load, args) for _ in range(args.runs)), strict=True)
        cells = (f"{statistics.median(runs):.2f} ({min(runs):.2f}-{max(runs):.2f})" for runs in columns)
        print(f"{load:14}", *(f"{cell:>22}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
