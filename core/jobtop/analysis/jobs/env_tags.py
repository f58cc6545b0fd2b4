"""Reads a process's tags, the environment variables that name its job.

Tags are inherited, so they can be long out of date.
"""

import re
from typing import NamedTuple

from jobtop.sample import ProcessSample

_ID = re.compile(r"[\w.-]+", re.ASCII)
_STEP_TITLE = re.compile(r"slurmstepd: \[(\d+)\.")
_JOB_TAGS = {"slurm": "SLURM_JOB_ID", "clearml": "CLEARML_TASK_ID", "run": "JOBTOP_RUN"}


class Rank(NamedTuple):
    launcher: str  # "mpi" or "torchrun"
    number: int
    of: int  # the number of ranks on this machine


def tag(process: ProcessSample, name: str) -> str:
    return (process.launch.tags or {}).get(name, "")


def tagged_job(process: ProcessSample, kind: str) -> str | None:
    """The id of the job of this kind that its tags name."""
    value = tag(process, _JOB_TAGS[kind])
    if not _ID.fullmatch(value) or (kind == "slurm" and tag(process, "SLURM_SCRIPT_CONTEXT")):
        return None
    return f"{kind}:{value}"


def batch_job(process: ProcessSample) -> str | None:
    """The id of the PBS or LSF job that its tags name."""
    values = (("pbs", tag(process, "PBS_JOBID")), ("lsf", tag(process, "LSB_JOBID")))
    return next((f"{scheduler}:{value}" for scheduler, value in values if value), None)


def stepped_job(process: ProcessSample) -> str | None:
    """The job that a slurmstepd serves. Anyone can take its title, so only root's counts."""
    if process.name != "slurmstepd" or process.uid or not process.launch.command:
        return None
    title = _STEP_TITLE.match(" ".join(process.launch.command))
    return title and f"slurm:{title[1]}"


def rank_of(process: ProcessSample) -> Rank | None:
    if not process.launch.tags:
        return None
    if tag(process, "TORCHELASTIC_RESTART_COUNT"):
        launcher, names = "torchrun", ("LOCAL_RANK", "LOCAL_WORLD_SIZE")
    else:
        launcher, names = "mpi", ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE")
    number, of = (tag(process, name) for name in names)
    return Rank(launcher, int(number), int(of)) if number.isdecimal() and of.isdecimal() else None
