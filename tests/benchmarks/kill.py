"""Times `jobtop kill` on a tree of 1,000 that obeys SIGTERM, beside a bare signal to its process group.

unshare -pf --mount-proc --kill-child sh -c 'python tests/benchmarks/kill.py; exit'
"""

import json
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZE, RUNS, DESCRIPTORS = 1000, 5, 64
TREE = f"for i in $(seq {SIZE - 1}); do sleep 120 & done; echo; wait"


def bare(pid):
    os.killpg(pid, signal.SIGTERM)


def jobtop(pid):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))

    command = [Path(sys.executable).with_name("jobtop"), "kill", str(pid), "--yes", "--json"]
    report = json.loads(subprocess.check_output(command, preexec_fn=limit))
    assert len(report["ended"]) == SIZE


def seconds(end):
    """Until the last holder of the tree's standard output is gone."""
    with subprocess.Popen(["sh", "-c", TREE], stdout=subprocess.PIPE, start_new_session=True) as tree:
        tree.stdout.readline()
        started = time.perf_counter()
        end(tree.pid)
        tree.stdout.read()
        return time.perf_counter() - started


if __name__ == "__main__":
    if os.getppid() != 1:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state
        runs = [(seconds(bare), seconds(jobtop)) for _ in range(RUNS)]
    floor, median = map(statistics.median, zip(*runs, strict=True))
    print(f"killpg       {floor:.2f} s")
    slowest = max(taken for _, taken in runs)
    print(f"jobtop kill  {median:.2f} s, {median / floor:.1f} times that; slowest {slowest:.2f} s")
