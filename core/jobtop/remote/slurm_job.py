"""Finds the nodes of a running Slurm job, and the options with which srun starts a step on each."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jobtop.errors import BadInputError
from jobtop.remote import hostlist
from jobtop.sources.probes.scontrol import Allocation, allocations

SQUEUE_SECONDS = 30  # Slurm's own timeout is 10 s a try
MAX_LISTED = 5
# Inside an allocation, srun reads that job's shape from these. The rest say how to reach the cluster.
_JOB_VARIABLE = re.compile(r"(SLURM|SRUN|SQUEUE)_(?!CONF|CLUSTERS|JWT)")


class RunningJob(NamedTuple):
    id: str  # as squeue shows it, or the leader's number for all parts of a heterogeneous job
    nodes: Mapping[str, tuple[str, ...]]  # with srun's options


class _Row(NamedTuple):
    shown: str
    number: str
    state: str
    nodes: str = ""


def find(given: str) -> RunningJob:
    """The job that squeue or jobtop shows under this id. Raises BadInputError unless it is running."""
    job = given.strip().removeprefix("slurm:")
    if not re.fullmatch(r"[0-9]+([_+][0-9]+)?", job):
        raise BadInputError(f"{given!r} is not a Slurm job id; write it like 48213, 48213_7 or 48213+1")
    rows = _squeue(job)
    if "+" in job:  # squeue pays no heed to the offset
        rows = [row for row in rows if row.shown == job]
    elif "slurm:" in given:
        rows = [row for row in rows if row.number == job and "+" not in row.shown] or rows
    if not rows:
        raise BadInputError(f"Slurm job {job} has ended, or there is no such job")
    running = [row for row in rows if row.state == "RUNNING"]
    if not running:
        raise BadInputError(f"Slurm job {job} is {rows[0].state.lower()}, not running")
    if len(rows) > 1 and "+" not in rows[0].shown:
        tasks = ", ".join(row.shown for row in running[:MAX_LISTED])
        raise BadInputError(f"Slurm job {job} is an array; name one of its tasks, such as {tasks}")
    # scontrol is asked about this cluster alone.
    given_out = (
        None if os.environ.get("SLURM_CLUSTERS") else allocations(job.partition("+")[0], SQUEUE_SECONDS)
    )
    nodes: dict[str, tuple[str, ...]] = {}
    for row in running:
        for node, options in _steps(row, (given_out or {}).get(row.number)):
            nodes.setdefault(node, options)
    return RunningJob(rows[0].shown if len(rows) == 1 else job, nodes)


def slurm_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _JOB_VARIABLE.match(name)}


def _steps(row: _Row, allocation: Allocation | None) -> Iterator[tuple[str, tuple[str, ...]]]:
    leader, _, offset = row.shown.partition("+")
    options = (f"--jobid={leader}", f"--het-group={offset}") if offset else (f"--jobid={row.number}",)
    gpus: dict[str, tuple[str, ...]] = {}
    # A step copies its job's request, and one for GPUs by the job or the task does not fit a single task.
    if allocation and allocation.spread_gpus is not None:
        kind = allocation.spread_gpus and f"{allocation.spread_gpus}:"
        for share in allocation.shares:
            option = f"--gpus={kind}{share.gpus}" if share.gpus else "--gres=none"
            gpus |= dict.fromkeys(hostlist.expand([share.nodes]), (option,))
    return ((node, (*options, *gpus.get(node, ()))) for node in hostlist.expand([row.nodes]))


def _squeue(job: str) -> list[_Row]:
    if not shutil.which("squeue"):
        raise BadInputError("squeue is not a command here; --slurm-job works where Slurm's commands do")
    try:
        answer = subprocess.run(
            ["squeue", "--noheader", f"--jobs={job}", "--format=%i %A %T %N"],
            env=slurm_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=SQUEUE_SECONDS,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        raise BadInputError(f"Slurm job {job}: {' '.join(error.stderr.split())}") from None
    except subprocess.TimeoutExpired:
        raise BadInputError(f"squeue did not answer in {SQUEUE_SECONDS} s") from None
    rows = (line.split() for line in answer.stdout.splitlines())
    return [_Row(*words) for words in rows if 3 <= len(words) <= 4 and words[1].isdecimal()]
