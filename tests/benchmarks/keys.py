"""Time from a key to the screen's redraw, under the load of peers.py: python -m tests.benchmarks.keys [N]

It runs in a PID namespace of its own, with the screen updating each second. A tick's own frame
can end a wait early, which touches about one press in fifty. The CPU time of the thread that draws
is given too, since other work on the machine lengthens the waits but hardly that.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.namespaces import unshare_command
from tests.support.processes import JOBTOP, wait_until
from tests.support.terminal import DOWN, END, UP, Terminal

PAGE_DOWN, HOME = "\x1b[6~", "\x1b[H"
ROUNDS = 10
SERIES = {  # each leaves the view as it found it, and each of its keys changes the screen
    "moving": [DOWN, DOWN, PAGE_DOWN, UP, END, UP, HOME],
    "changing the view": ["t", "I", "I", "t", "Z", "Z", "\\", "9", "7", "\x7f", "\x15", "\r"],
}


def cpu_ms(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def measure(count, home):
    os.symlink("/bin/sh", f"{home}/loadsh")
    os.symlink(os.path.realpath(sys.executable), f"{home}/loadpy")
    load = [Path(__file__).with_name("peers.py"), "--load-in", home, "--processes", str(count)]
    loader = subprocess.Popen([f"{home}/loadpy", "-IS", *load], stdin=subprocess.PIPE)
    wait_until(lambda: len(psutil.pids()) > count, seconds=120, every=0.5)
    pauses = random.Random(1)
    with Terminal(JOBTOP, size=(160, 48), env={"XDG_CONFIG_HOME": home, "XDG_STATE_HOME": home}) as terminal:
        terminal.wait_for("load(sh|py)", seconds=60)
        terminal.read(0.9)
        for name, keys in SERIES.items():
            waits, costs = [], []
            for key in keys * ROUNDS:
                terminal.read(pauses.uniform(0.1, 0.2))
                before, start = cpu_ms(terminal.process.pid), time.monotonic()
                terminal.type(key)
                terminal.wait_for_output()
                waits.append(1000 * (time.monotonic() - start))
                costs.append(cpu_ms(terminal.process.pid) - before)
            for what, times in (("wait", waits), ("CPU", costs)):
                median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
                print(
                    f"{name}, {what}: median {median:.0f} ms, 95th percentile {p95:.0f} ms, of {len(times)}"
                )
    loader.kill()


if __name__ == "__main__":
    if os.getpid() != 1:
        os.execvp("unshare", [*unshare_command(), sys.executable, "-m", __spec__.name, *sys.argv[1:]])
    with tempfile.TemporaryDirectory() as folder:
        measure(int(sys.argv[1]) if sys.argv[1:] else 5000, folder)
