"""Record real programs under a memory limit until they end or the kernel kills them, for `deaths`.

python -m tests.benchmarks.forecast.record FOLDER [NAME...]

It needs root and cgroup v1. `runs/programs/programs.tsv` gives each program's intended fate, its limit
in MiB, its shape and its interpreter's options. Once a program has printed a line, it is stopped for most of
each second, so that it lasts minutes at little cost and its phases keep their proportions.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from jobtop.sources.linux.cgroups import Cgroups
from jobtop.units import MIB
from tests.benchmarks.forecast.deaths import RUNS
from tests.support.cgroups import Cgroup

PROGRAMS = RUNS / "programs"
RUNNERS = {".js": "node", ".pl": "perl", ".rb": "ruby", ".sh": "sh"}
SECONDS = 480  # a run that lasts longer is stopped, and kept only if it is stuck at its limit
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def command(source: Path, options: list[str], python: str, folder: str) -> list[str]:
    if source.suffix == ".c":
        subprocess.run(["gcc", "-o", f"{folder}/program", source], check=True)
        return [f"{folder}/program"]
    if source.suffix == ".java":
        subprocess.run(["javac", "-d", folder, source], check=True)
        return ["java", *options, "-cp", folder, source.stem]
    return [RUNNERS.get(source.suffix, python), *options, str(source)]


def cpu_seconds(job: psutil.Popen) -> float:
    total = 0.0
    for process in job, *job.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def watch(job: psutil.Popen, cgroup: Cgroup, duty: float) -> tuple[list[tuple[float, int]], float, bool]:
    """The readings, one a second; when the run ended; and whether the kernel killed a process."""
    cgroups, rows, began = Cgroups(), [], time.monotonic()
    os.set_blocking(job.stdout.fileno(), False)
    ready: tuple[float, float] | None = None
    while True:
        has_ended, sample = job.poll() is not None, cgroups.read(cgroup.path, swap=False)
        now = time.monotonic() - began
        if has_ended or sample.oom_kills or now > SECONDS:
            return rows, now, bool(sample.oom_kills)
        if now >= len(rows):
            rows.append((now, sample.held))
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            ready = ready or (job.stdout.read() and (now, cpu_seconds(job))) or None
            if ready and (owed := duty * (now - ready[0]) - (cpu_seconds(job) - ready[1])) > 0:
                os.killpg(job.pid, signal.SIGCONT)
                time.sleep(min(owed, 0.05))
                os.killpg(job.pid, signal.SIGSTOP)
                continue
        time.sleep(0.2)


def record(row: list[str], args: argparse.Namespace) -> str:
    """Write one program's trace, and return its line of labels."""
    file, _, mib, shape, *options = row
    source, limit = PROGRAMS / file, int(mib) * MIB
    with contextlib.ExitStack() as stack:
        folder, cgroup = stack.enter_context(tempfile.TemporaryDirectory()), Cgroup(limit)
        stack.callback(cgroup.remove)
        enter = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
        line = ["sh", "-c", enter, cgroup.folder, *command(source, options, args.python, folder)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        job = psutil.Popen(line, cwd=folder, env=os.environ | ONE_THREAD, start_new_session=True, **pipes)
        try:
            rows, end, killed = watch(job, cgroup, args.duty)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
            job.wait()
    is_stuck = end > SECONDS and rows[-1][1] >= 0.98 * limit
    if not (fate := "died" if killed else "stuck" if is_stuck else "lived" * (job.returncode == 0)):
        print(f"{file} is left out: it failed, or needs a higher --duty", file=sys.stderr)
        return ""
    text = "".join(f"{seconds:.2f},{used}\n" for seconds, used in rows)
    (args.folder / f"{source.stem}.csv").write_text(f"seconds,bytes\n{text}")
    return f"{source.stem}\t{fate}\t{limit}\t{end:.2f}\t{shape}\t{file}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--duty", type=float, default=0.016, help="share of a core for each program")
    parser.add_argument("--python", default=sys.executable, help="one that has the programs' packages")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    rows = [line.split() for line in (PROGRAMS / "programs.tsv").read_text().splitlines()]
    chosen = [row for row in rows if not args.names or Path(row[0]).stem in args.names]
    with ThreadPoolExecutor(len(rows)) as pool:
        labels = "".join(pool.map(lambda row: record(row, args), chosen))
    (args.folder / "labels.tsv").write_text(f"name\tfate\tlimit\tend\tshape\tprogram\n{labels}")


if __name__ == "__main__":
    main()
