"""Scores `jobtop why` on programs that hang, and times it on 8 ranks with 32 workers.

    unshare -npf --mount-proc --kill-child python -m tests.benchmarks.why_hangs TORCH_PYTHON [PATTERN]

A program is scored right if the first group of stacks is at a line marked `# culprit` and has only the one
process. The marks are model-labelled. Where all ranks are at one place, it adds --locals, as advised.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

PROGRAMS = Path(__file__).parent / "hangs"
JOBTOP = Path(sys.executable).parent / "jobtop"
START_SECONDS = 120


@contextlib.contextmanager
def hung(python: str, program: Path) -> Iterator[int]:
    """Start a program, and wait until at most one process runs, which reads and starts nothing."""
    job = subprocess.Popen([python, "-B", program], start_new_session=True, stderr=subprocess.DEVNULL)
    try:
        root, before, deadline = psutil.Process(job.pid), None, time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            time.sleep(1.5)
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = [root, *root.children(recursive=True)]
                now = [(p.pid, p.io_counters().read_chars, p.memory_info().rss >> 20) for p in tree]
                if now == before:
                    break
                before = now
        yield job.pid
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        job.wait()


def why(pid: int, *options: str) -> dict:
    command = [JOBTOP, "why", str(pid), "--json", *options]
    return json.loads(
        subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=True).stdout
    )


def is_right(program: Path, answer: dict) -> bool:
    marked = {n for n, line in enumerate(program.read_text().splitlines(), 1) if "# culprit" in line}
    first = answer["stacks"][0]
    line = next((frame["line"] for frame in first["frames"] if frame["file"] == str(program)), None)
    return line in marked and len(first["pids"]) == 1


def score(python: str, pattern: str) -> None:
    results = []
    for program in sorted(PROGRAMS.glob(f"{pattern}.py")):
        with hung(python, program) as pid:
            answer, how = why(pid), ""
            if len(answer["stacks"][0]["pids"]) > 1:
                answer, how = why(pid, "--locals", "--yes"), " (with --locals)"
        results.append(is_right(program, answer))
        print(f"{'right' if results[-1] else 'WRONG'} {program.name}{how}: {answer['summary']}", flush=True)
    print(f"{sum(results)} of {len(results)} have the true process and line first")


def time_large_job(python: str) -> None:
    with hung(python, PROGRAMS / "large.py") as pid:
        for _ in range(3):
            began, used = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
            answer = why(pid)
            seconds, now = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime
            count = len({pid for group in answer["stacks"] for pid in group["pids"]})
            print(f"{count} processes: {seconds:.1f} s, {cpu:.1f} s of CPU (target 3 s): {answer['summary']}")


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    score(sys.argv[1], sys.argv[2] if sys.argv[2:] else "[0-9]*")
    time_large_job(sys.argv[1])
