"""Measures how the screen's memory grows over a simulated week of real processes coming and going.

jobtop's clock runs fast, and it samples as often as it can. Run it from the checkout:
    unshare -pf --mount-proc --kill-child python -m tests.benchmarks.week
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.terminal import Terminal

SECONDS, DAYS, PROCESSES = 280, 7, 1000
FAST_JOBTOP = f"""
from jobtop.sources.linux.procfs import Procfs
from jobtop_tui.cli import main
real, start = Procfs.clock, Procfs().clock()
Procfs.clock = lambda self: start + (real(self) - start) * {DAYS * 86400 / SECONDS}
main()
"""
# Each is a job of its own, with a command line that no other has.
CHURN = "while :; do setsid sh -c 'sleep 0.5; :' $((n += 1)) & sleep 0.02; done"


def main():
    if os.getpid() != 1:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as home:
        os.symlink("/bin/sh", f"{home}/loadsh")
        load = [Path(__file__).with_name("peers.py"), "--load-in", home, "--processes", str(PROCESSES)]
        loader = subprocess.Popen([sys.executable, "-IS", *load], stdin=subprocess.PIPE)
        subprocess.Popen(["bash", "-c", CHURN])
        while len(psutil.pids()) < PROCESSES and loader.poll() is None:
            time.sleep(0.2)
        with Terminal(sys.executable, "-c", FAST_JOBTOP, "--interval", 0.1, size=(160, 48)) as terminal:
            start, sizes = time.monotonic(), []
            for day in range(1, DAYS + 1):
                while time.monotonic() < start + SECONDS * day / DAYS:
                    terminal.read(0)
                    terminal.output = b""
                    time.sleep(0.05)
                sizes.append(psutil.Process(terminal.process.pid).memory_info().rss / 2**20)
                print(f"day {day}: {sizes[-1]:.1f} MiB, last pid {max(psutil.pids())}", flush=True)
        loader.kill()
    print(f"growth since the first day: {sizes[-1] / sizes[0] - 1:.1%}")


if __name__ == "__main__":
    main()
