#!/usr/bin/env python3
"""What many hosts cost the client: cluster.py [HOSTS [PROCESSES [SECONDS]]]. Run it as root.

Every host is a real remote jobtop behind a real sshd on loopback. They share one PID namespace, so each sees
the same load: a tenth of it changes its memory all the time, and one process leaks. They run at the lowest
priority, since real ones have machines of their own.
"""

import contextlib
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support.hosts import start_sshd
from tests.support.processes import JOBTOP, Spawner
from tests.support.terminal import DOWN, ENTER, UP, Terminal

MIB = 1 << 20
LOAD = """
import os, random, sys, time
for n in range(int(sys.argv[1])):
    if not os.fork():
        while n % 10 == 0:
            held = b"x" * random.randrange(1 << 18, 1 << 20)
            time.sleep(1)
        os.execvp("sleep", ["sleep", str(10000 + n)])
print(flush=True)
time.sleep(10000)
"""


def drain(terminal, seconds):
    """Without parsing, which would cost more than the client does."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([terminal._master], [], [], left)[0]:
            os.read(terminal._master, 1 << 16)


def measure(title, terminal, seconds):
    client = psutil.Process(terminal.process.pid)
    clients = client.children()

    def cpu(processes):
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    def counters():
        reads = client.io_counters()
        return time.monotonic(), cpu([client]), cpu(clients), reads.read_count, reads.read_chars

    before = counters()
    drain(terminal, seconds)
    elapsed, own, theirs, reads, size = (b - a for a, b in zip(before, counters(), strict=True))
    # Far fewer reads than hosts would mean starved remote jobtops, and a flattering result.
    print(
        f"{title}: {100 * own / elapsed:.1f}% of a core, RSS {client.memory_info().rss / MIB:.0f} MiB, "
        f"{reads / elapsed:.0f} reads and {size / elapsed / 1024:.1f} KiB a second; "
        f"{len(clients)} ssh clients {100 * theirs / elapsed:.1f}%, "
        f"PSS {sum(client.memory_full_info().pss for client in clients) / MIB:.0f} MiB"
    )


def key_times(terminal):
    """From a key until the rule under the table names the next host."""
    times = []
    for key in [DOWN, UP] * 20:
        drain(terminal, 0.13)
        start, output = time.monotonic(), b""
        terminal.type(key)
        while "─".encode() not in output:
            output += os.read(terminal._master, 1 << 16)
        times.append(1000 * (time.monotonic() - start))
    print(f"a key: median {statistics.median(times):.0f} ms, worst of {len(times)} {max(times):.0f} ms")


def main(hosts=64, processes=500, seconds=30):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Spawner()) as spawn:
        os.environ.update(XDG_CONFIG_HOME=folder, XDG_STATE_HOME=folder)
        env = start_sshd(spawn, Path(folder))
        spawn.command(sys.executable, "-c", LOAD, processes).stdout.readline()
        spawn("leak", 1, 300)
        options = "--host", f"gpu[01-{hosts:02}]", "--remote-command", f"nice -n 19 {JOBTOP}"
        with Terminal(JOBTOP, *options, size=(160, 50), env=env) as terminal:
            terminal.wait_for(rf"{hosts} hosts (?!.*(connecting|not answering))", 600)
            drain(terminal, 10)
            print(f"{hosts} hosts of {len(psutil.pids())} processes; load average {os.getloadavg()[0]:.1f}")
            measure("overview", terminal, seconds)
            key_times(terminal)
            terminal.type(ENTER)
            terminal.wait_for("COMMAND")
            drain(terminal, 2)
            measure("one host open", terminal, seconds)
            far = [p for p in psutil.process_iter(["cmdline"]) if "--serve" in (p.info["cmdline"] or ())]
            sizes = [process.memory_info().rss / MIB for process in far]
            print(f"{len(sizes)} remote jobtops: RSS {statistics.median(sizes):.0f} MiB each")
            terminal.type("q")
            terminal.wait_for_exit()


if __name__ == "__main__":
    if os.getppid() != 1 or psutil.Process(1).cmdline()[3:4] != ["benchmark"]:
        isolated = ["unshare", "-pf", "--mount-proc", "--kill-child", "sh", "-c", '"$@"; exit', "benchmark"]
        sys.exit(subprocess.call([*isolated, sys.executable, __file__, *sys.argv[1:]]))
    main(*map(int, sys.argv[1:]))
