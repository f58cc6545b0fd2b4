"""What a recording costs. From the top folder: python -m tests.benchmarks.recording size|cpu|memory

size  records made-up samples, then times seeks, the report and the start of a live feed's history.
cpu   runs a recording and a plain monitor side by side on real processes; use a PID namespace of its own.
memory  runs a node's recorder under a stream of short jobs, and compares its size late and early; likewise.
"""

import argparse
import collections
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from jobtop.analysis.analyser import Analyser
from jobtop.analysis.history import Histories
from jobtop.config import Config
from jobtop.recording.backfill import catch_up
from jobtop.recording.codec import Processes
from jobtop.recording.player import Player
from jobtop.recording.reader import Recording
from jobtop.units import HOUR, MIB
from tests.support.processes import JOBTOP
from tests.support.recordings import Machine, record, report_of

MONITOR = """
import sys
from jobtop import config
from jobtop.live import LiveFeed, Scope
from jobtop.sources.linux.procfs import Procfs
attach = Procfs().find(int(sys.argv[1])) if sys.argv[1:] else None
LiveFeed(config.load(), Scope(attach)).run()
"""
LOAD = """
import os, sys, time
count, busy = map(int, sys.argv[1:])
for number in range(1, count):
    if not os.fork():
        if number >= busy:
            os.execlp("sleep", "sleep", "infinity")
        break
else:
    print("ready", flush=True)
while True:
    block = bytes(1) * (100_000 + os.getpid() * time.time_ns() % 500_000)
    time.sleep(0.5)
"""


def size(folder):
    for name, machine, hours in (
        ("job of 20, all busy", Machine(20), 30),
        ("node of 1,000, 100 busy", Machine(1000, busy=0.1, attached=False), 24),
    ):
        path = folder / f"{hours}.jobtop"
        record(path, machine, hours * HOUR, lambda tick, m=machine: tick % 60 or m.grow(16 * MIB))
        print(f"{name}, {hours} h: {path.stat().st_size / 1e6:.1f} MB")
        times(path)


def times(path):
    with contextlib.closing(Recording(str(path))) as recording:
        player = Player(recording, Config())
        frames, seeks = player.snapshots(), []
        next(frames)
        for share in [1, *(random.random() for _ in range(20))]:
            player.seek(share)
            seeks.append(timed(lambda: next(frames)))
        print(f"  slowest of {len(seeks)} seeks {max(seeks):.2f} s")
        print(f"  history for a live feed {timed(lambda: history(recording)):.2f} s")
    print(f"  report {timed(lambda: report_of(path)):.2f} s", flush=True)


def history(recording):
    part = recording.parts()[-1]
    samples = recording.samples(part, recording.approach(part, part.end), Processes())
    catch_up(list(samples), Analyser(Config()), Histories())


def timed(work):
    """CPU seconds, which other work on the machine does not stretch."""
    started = time.process_time()
    work()
    return time.process_time() - started


def cpu(folder, seconds=70):
    env = os.environ | {"XDG_STATE_HOME": str(folder)}
    for count, busy, attached in (20, 20, True), (1000, 100, False):
        load = subprocess.Popen(
            [sys.executable, "-c", LOAD, str(count), str(busy)],
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        load.stdout.readline()
        pid = [str(load.pid)] * attached
        commands = (
            [sys.executable, "-c", MONITOR, *pid],
            [JOBTOP, "record", folder / f"{count}.jobtop", *(["--attach"] * attached), *pid],
        )
        monitors = []
        for command in commands:
            monitors.append(subprocess.Popen(command, env=env))
            time.sleep(0.5)  # so that they do not tick at the same moment
        time.sleep(10)
        before = list(map(cpu_seconds, monitors))
        time.sleep(seconds)
        alone, recording = ((cpu_seconds(m) - b) / seconds for m, b in zip(monitors, before, strict=True))
        print(
            f"{count} processes, {busy} busy: monitor {1e3 * alone:.2f} ms/s,"
            f" recording {1e3 * recording:.2f} ms/s, ratio {recording / alone:.2f}",
            flush=True,
        )
        for monitor in monitors:
            monitor.terminate()
            monitor.wait()
        os.killpg(load.pid, 9)
        load.wait()


def memory(folder, jobs=12_000):
    env = os.environ | {"XDG_STATE_HOME": str(folder)}
    recorder = subprocess.Popen([JOBTOP, "record", folder / "node.jobtop", "--interval", "0.1"], env=env)
    running, sizes = collections.deque(), []
    for number in range(1, jobs + 1):
        running.append(subprocess.Popen(["sleep", "0.2"], start_new_session=True))
        if len(running) > 50:
            running.popleft().wait()
        if number % (jobs // 4) == 0:
            sizes.append(psutil.Process(recorder.pid).memory_info().rss)
            print(f"{number} jobs: {sizes[-1] / MIB:.1f}M, ratio {sizes[-1] / sizes[0]:.2f}", flush=True)
    recorder.terminate()
    for process in recorder, *running:
        process.wait()


def cpu_seconds(process):
    return time.clock_gettime((~process.pid << 3) | 2)  # as clock_getcpuclockid(3) makes it


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["size", "cpu", "memory"])
    with tempfile.TemporaryDirectory() as temporary:
        {"size": size, "cpu": cpu, "memory": memory}[parser.parse_args().what](Path(temporary))
