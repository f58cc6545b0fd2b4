"""Starts the workloads named in its arguments, and removes them and its folder when its input closes.

That happens however jobtop ends. It is run by path, with the standard library alone.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
REAP_SECONDS = 0.2
JOB = "5f0c1d2e-7a41-4b6e-9c3d-2b8e6f1a9d07"
FAILED_SECONDS_AGO = 2 * 3600


def write_stale_job(folder: Path) -> None:
    """Write a TAO job whose record says Running, although its log ends in failure."""
    record = json.dumps({"id": JOB, "action": "train", "status": "Running"}, indent=4)
    log = "Epoch 12/80: loss 0.4127\nRuntimeError: CUDA out of memory\nExecution status: FAIL\n"
    then = time.time() - FAILED_SECONDS_AGO
    for file, text in {folder / f"jobs_metadata/{JOB}.json": record, folder / f"logs/{JOB}.txt": log}.items():
        file.parent.mkdir()
        file.write_text(text)
        os.utime(file, (then, then))


def start(workload: str) -> subprocess.Popen[bytes]:
    """Start a workload as a person would type it, so that the screen shows `python train.py`."""
    return subprocess.Popen(
        [os.path.basename(sys.executable), workload],
        executable=sys.executable,
        cwd=Path(__file__).parent,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )


def reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            if int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found


def end_descendants() -> None:
    """Kill every descendant.

    Each generation falls to this subreaper, and keeps its pids until it is reaped.
    """
    while generation := children():
        for pid in generation:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def main() -> None:
    Path("/proc/self/comm").write_text("jobtop-demo")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    with tempfile.TemporaryDirectory(prefix="jobtop-demo-") as folder:
        try:
            write_stale_job(Path(folder))
            for workload in sys.argv[1:]:
                start(workload)
            os.write(1, os.fsencode(folder))
            os.close(1)
            while not signals and not select.select([0], [], [], REAP_SECONDS)[0]:
                reap()
        finally:
            end_descendants()


if __name__ == "__main__":
    main()
