"""Adds the hook to busy Pythons, and counts what that harms. The target is 0.

    unshare -pf --mount-proc --kill-child .venv/bin/python -m tests.benchmarks.late_hook [TRIES] [KIND...]

It uses the Pythons from .ci/install-pythons, pyenv's and the system's, and installs numpy for each in a
temporary folder. Every try is on a new process. In one of five, jobtop gets SIGKILL at a random moment, and
is then run again. The kind `raising`, which is not among the default ones, measures a known hazard.
"""

import itertools
import json
import os
import random
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from jobtop.actions.gate import Gate
from jobtop.actions.gc import GcRequest
from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.gc_hook import find_hook
from tests.support.needs import INSTALLED
from tests.support.processes import WORKLOADS

KINDS = ("malloc", "threads", "syscalls", "numpy", "signals")
HARMS = ("crash", "hang", "EINTR", "changed")
HANG_SECONDS = 30


def pythons():
    folders = [*INSTALLED.glob("pythons/*"), *Path.home().glob(".pyenv/versions/*")]
    known = [folder for folder in folders if re.fullmatch(r"3\.(9|1\d)(\.\d+)?", folder.name)]
    return [path / "bin/python3" for path in (*sorted(known), Path("/usr"))]


class Jobs:
    """Starts one busy process after another."""

    def __init__(self, python, kind, packages):
        variables = {"PYTHONPATH": str(packages), "OPENBLAS_NUM_THREADS": "1"}
        command = [python, WORKLOADS / "busy.py", kind]
        self.parent = subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0, env=variables)

    def start(self, fresh):
        self.parent.stdin.write(b"exec\n" if fresh else b"fork\n")
        return int(self.parent.stdout.readline())

    def end(self, pid):
        self.parent.stdin.write(b"\n")
        harms = Counter()
        while True:
            if not select.select([self.parent.stdout], [], [], HANG_SECONDS)[0]:
                os.kill(pid, signal.SIGKILL)
                self.parent.stdout.readline()
                return Counter(hang=1)
            answer = json.loads(self.parent.stdout.readline())
            if isinstance(answer, int):
                return harms + Counter(crash=int(answer != 0))
            harms.update(answer)


def collect(pid):
    gate = Gate(Config())
    try:
        [collection] = gate.apply(gate.plan(GcRequest((Procfs().find(pid),)))).collections
    except (RefusedError, BadInputError) as refusal:
        print(refusal)
        return "refused"
    return "collected" if collection.finished else collection.outcome


def has_hook(pid):
    return bool(find_hook(pid, read_credentials(Procfs(), pid)))


def kill_midway(pid, seconds):
    if not (jobtop := os.fork()):
        collect(pid)
        os._exit(0)
    time.sleep(random.uniform(0, seconds))
    os.kill(jobtop, signal.SIGKILL)
    was_killed = os.waitpid(jobtop, 0)[1] != 0
    time.sleep(0.05)  # what it had begun goes on
    return was_killed


def measure(jobs, tries):
    counts, seconds = Counter(), 0.1
    for number in range(tries):
        pid = jobs.start(fresh=number % 3 == 0)
        if number % 5 == 4:
            counts["killed"] += kill_midway(pid, seconds)
        start = time.monotonic()
        # Only the late hook is measured here, not a request to a hook that is in place.
        counts["hooked before the kill" if has_hook(pid) else collect(pid)] += 1
        seconds = time.monotonic() - start
        counts.update(jobs.end(pid), tries=1)
    return counts


def main(tries=2000, *kinds):
    pairs, total = list(itertools.product(pythons(), kinds or KINDS)), Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder  # for the audit log
        for index, (python, kind) in enumerate(pairs):
            packages = Path(folder, str(index))
            if kind == "numpy":
                uv = [sys.executable, "-m", "uv", "pip", "install", "-q", "--only-binary", ":all:"]
                subprocess.run([*uv, "-p", python, "--target", packages, "numpy"], check=True)
            jobs = Jobs(python, kind, packages)
            with jobs.parent:
                counts = measure(jobs, -(-int(tries) // len(pairs)))
            print(python, kind, dict(counts), flush=True)
            total += counts
    print(dict(total), {harm: total[harm] for harm in HARMS})
    return any(total[harm] for harm in HARMS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
