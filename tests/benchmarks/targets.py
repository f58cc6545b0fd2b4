"""Runs peers.py on several loads, and prints jobtop's cost as ratios to btop and htop within each run."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

LOADS = ("200", "1000", "1000 busy", "1000 working", "5000")
COLUMNS = ("CPU ms/s", "CPU/btop", "CPU/htop", "MiB", "output/btop", "first frame/htop")
JOBTOP = Path(sys.executable).with_name("jobtop")


def measure(load, seconds):
    processes, *kinds = load.split()
    command = [sys.executable, Path(__file__).with_name("peers.py"), "--json", "--seconds", seconds]
    command += ["--processes", processes, *(f"--{kind}" for kind in kinds), "--command", f"jobtop={JOBTOP}"]
    monitors = json.loads(subprocess.check_output(command))["monitors"]
    ours = monitors["jobtop"]

    def ratio(figure, peer):
        return ours[figure] / monitors[peer][figure]

    cpu = ours["cpu_ms_per_s"], ratio("cpu_ms_per_s", "btop"), ratio("cpu_ms_per_s", "htop")
    return *cpu, ours["peak_rss_mib"], ratio("tty_bytes_per_s", "btop"), ratio("first_frame_ms", "htop")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", default=LOADS, help=f"any of {list(LOADS)}")
    parser.add_argument("--seconds", default="20")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median, with the range")
    args = parser.parse_args()
    print(f"{'processes':12}", *(f"{column:>22}" for column in COLUMNS))
    for load in args.loads:
        columns = zip(*(measure(load, args.seconds) for _ in range(args.runs)), strict=True)
        cells = (f"{statistics.median(runs):.2f} ({min(runs):.2f}-{max(runs):.2f})" for runs in columns)
        print(f"{load:12}", *(f"{cell:>22}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
