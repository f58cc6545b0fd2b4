"""Runs `jobtop why` on programs that leak in known ways, and on healthy ones, one at a time.

    unshare -pf --mount-proc --kill-child sh -c 'python -m tests.benchmarks.leaks.score PYTHON; exit'

PYTHON needs numpy, PyTorch, pandas and matplotlib. Without --hooked, the programs start with no hook.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jobtop import hooks
from tests.support.cgroups import Cgroup

HERE = Path(__file__).parent
JOBTOP = Path(sys.executable).with_name("jobtop")
MEMORY = 2 << 30
WARM_SECONDS = 3


def wait_for_loop(pid, log):
    """Imports take long on a busy machine. They are over when no more modules or libraries are loaded."""
    loaded, since = None, time.monotonic()
    while time.monotonic() - since < WARM_SECONDS:
        time.sleep(0.1)
        if (now := (Path(f"/proc/{pid}/maps").read_text().count(".so"), log.stat().st_mtime)) != loaded:
            loaded, since = now, time.monotonic()


def examine(python, program, hooked, state):
    log = Path(state, "pauses")
    log.write_text("")
    path = [*([hooks.FILES["python"].parent] if hooked else []), HERE / "probe"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path)), "PAUSE_LOG": str(log)}
    cgroup = Cgroup(MEMORY)
    with subprocess.Popen([python, HERE / "programs" / program], env=env, preexec_fn=cgroup.enter) as job:  # noqa: PLW1509
        try:
            wait_for_loop(job.pid, log)
            started = time.monotonic()
            command = [JOBTOP, "why", str(job.pid), "--yes", "--json"]
            answer = json.loads(subprocess.check_output(command, env=os.environ | {"XDG_STATE_HOME": state}))
            whole = time.monotonic() - started
            assert job.poll() is None, "the program ended"
        finally:
            job.kill()
            cgroup.remove()
    audit = [json.loads(line) for line in Path(state, "jobtop/audit.jsonl").read_text().splitlines()]
    pauses = [tuple(map(float, line.split())) for line in log.read_text().splitlines()] or [(0, 0)]
    memory = (answer["memory"] or [{"cause": "refused", "holders": [], "summary": audit[-1].get("reason")}])[
        0
    ]
    census = audit[-1]["time"] - audit[-2]["time"] if answer["memory"] else 0
    return memory, census, whole, *map(max, zip(*pauses, strict=True))


def is_right(truth, memory):
    if truth["cause"] == "healthy":
        return memory["cause"] in ("none", "unknown")
    if memory["cause"] != truth["cause"] or truth["holder"] == "-":
        return memory["cause"] == truth["cause"]
    return bool(re.search(rf"\b({truth['holder']})\b", memory["holders"][0]["name"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--hooked", action="store_true")
    options = parser.parse_args()
    with open(HERE / "programs/answers.tsv") as table:
        truths = [
            row
            for row in csv.DictReader(table, delimiter="\t")
            if row["program"].startswith(tuple(options.names) or "")
        ]
    results, times = [], []
    for truth in truths:
        with tempfile.TemporaryDirectory() as state:
            memory, *taken = examine(options.python, truth["program"], options.hooked, state)
        line = memory["holders"][0]["line"] if memory["holders"] else None
        results.append(
            (truth["cause"] == "healthy", is_right(truth, memory), line and str(line) == truth["line"])
        )
        times.append(taken)
        figures = "{:4.1f} s of {:4.1f}, pause {:.2f} s ({:.2f} of CPU)".format(*taken)
        print(
            "ok  " if results[-1][1] else "MISS",
            f"{truth['program']:20} {figures} {memory['cause']}: {memory['summary']}",
            flush=True,
        )
    leaks, healthy = ([result for result in results if result[0] == kind] for kind in (False, True))
    print(f"leaks explained: {sum(right for _, right, _ in leaks)} of {len(leaks)}")
    lines = [line for *_, line in leaks if line is not None]
    print(f"lines given: {len(lines)}, of which {sum(lines)} as labelled")
    print(f"healthy jobs accused: {sum(not right for _, right, _ in healthy)} of {len(healthy)}")
    print(
        "longest census {:.1f} s, command {:.1f} s, pause {:.2f} s ({:.2f} of CPU)".format(
            *map(max, zip(*times, strict=True))
        )
    )


if __name__ == "__main__":
    main()
