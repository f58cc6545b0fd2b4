"""Runs peers.py on several loads, and prints jobtop's cost as ratios to btop and htop within each run."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

LOADS = {"200": [], "1000": [], "1000 busy": ["--busy"], "5000": [], "10000": []}
JOBTOP = Path(sys.executable).with_name("jobtop")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", default=list(LOADS), help=f"any of {list(LOADS)}")
    parser.add_argument("--seconds", default="30")
    args = parser.parse_args()
    print("processes   CPU ms/s  CPU/btop  CPU/htop    MiB  output/btop  first frame/htop")
    for load in args.loads:
        command = [sys.executable, Path(__file__).with_name("peers.py"), "--json", "--seconds", args.seconds]
        command += ["--processes", load.split()[0], *LOADS[load], "--command", f"jobtop={JOBTOP}"]
        monitors = json.loads(subprocess.check_output(command))["monitors"]
        ours, btop, htop = (monitors[name] for name in ("jobtop", "btop", "htop"))
        cpu = ours["cpu_ms_per_s"]
        print(
            f"{load:10} {cpu:9.1f} {cpu / btop['cpu_ms_per_s']:9.2f} {cpu / htop['cpu_ms_per_s']:9.2f}"
            f" {ours['peak_rss_mib']:6.1f} {ours['tty_bytes_per_s'] / btop['tty_bytes_per_s']:12.2f}"
            f" {ours['first_frame_ms'] / htop['first_frame_ms']:17.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
