"""Reads a process's tags, the environment variables that name its job.

Tags are inherited, so they can be long out of date.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from jobtop.analysis.jobs.programs import LAUNCHERS, program_of
from jobtop.sample.process import ProcessSample
from jobtop.slurm import TASK_CONTEXTS, job_served_by

NAME_TAGS = {"slurm": "SLURM_JOB_NAME", "pbs": "PBS_JOBNAME", "lsf": "LSB_JOBNAME"}

_ID = re.compile(r"[\w.-]+(\[\d+\][\w.-]*)?", re.ASCII)
_JOB_TAGS = {
    "slurm": "SLURM_JOB_ID",
    "pbs": "PBS_JOBID",
    "lsf": "LSB_JOBID",
    "clearml": "CLEARML_TASK_ID",
    "run": "JOBTOP_RUN",
}
_COUNT = re.compile(r"\d{1,9}", re.ASCII)
_RANK_TAGS = frozenset(
    {
        "RANK",
        "LOCAL_RANK",
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "PMI_RANK",
        "MPI_LOCALRANKID",
        "SLURM_STEP_NUM_TASKS",
    }
)

# "mpi" is Open MPI. accelerate starts its ranks through one of the others. "manual" is a person or a script.
Launcher = Literal["torchrun", "deepspeed", "lightning", "mpi", "mpich", "srun", "manual"]


class Rank(NamedTuple):
    """A process's place in a distributed launch. What its launcher does not state is None."""

    launcher: Launcher
    number: int | None  # among all the ranks
    size: int | None
    local: int | None  # among the ranks on this machine
    local_size: int | None
    launch: str  # the same for all ranks of one launch; another launch can reuse it, and MPICH's is empty


def tag(process: ProcessSample, name: str) -> str:
    return (process.launch.tags or {}).get(name, "")


def tagged_job(process: ProcessSample, kind: str) -> str | None:
    """The id of the job of this kind that its tags name."""
    value = tag(process, _JOB_TAGS[kind])
    if value and kind == "lsf" and (index := tag(process, "LSB_JOBINDEX")) not in {"", "0"}:
        value += f"[{index}]"
    if not _ID.fullmatch(value) or (
        kind == "slurm" and tag(process, "SLURM_SCRIPT_CONTEXT") not in TASK_CONTEXTS
    ):
        return None
    return f"{kind}:{value}"


def batch_job(process: ProcessSample) -> str | None:
    """The id of the PBS or LSF job that its tags name."""
    return tagged_job(process, "pbs") or tagged_job(process, "lsf")


def stepped_job(process: ProcessSample) -> str | None:
    """The job that a slurmstepd serves."""
    number = job_served_by(process)
    return number and f"slurm:{number}"


def rank_of(process: ProcessSample) -> Rank | None:
    """The rank that a launcher gave to it, or to the process from which it has its tags.

    Lightning's first rank on a machine has no tags, and ranks that are started by hand have no launcher.
    """
    return next((rank for rank in ranks_in(process) if rank.launcher != "manual"), None)


def ranks_in(process: ProcessSample) -> list[Rank]:
    """All the ranks that its tags state, in the order in which launchers usually nest, innermost first."""
    tags = process.launch.tags
    if not tags or _RANK_TAGS.isdisjoint(tags) or program_of(process).role in LAUNCHERS:
        return []
    outer = [rank for rank in (_open_mpi(tags), _hydra(tags), _srun(tags)) if rank]
    inner = _pytorch(tags, leads_group=process.group == process.pid)
    if not inner:
        return outer
    # A script under mpirun or srun often copies its rank into PyTorch's variables, for its children to find.
    copied = inner.launcher in {"lightning", "manual"} and any(
        inner.size in {None, rank.size}
        and (inner.number == rank.number or (inner.local is not None and inner.local == rank.local))
        for rank in outer
    )
    return outer if copied else [inner, *outer]


def _pytorch(tags: Mapping[str, str], leads_group: bool) -> Rank | None:
    number, size, local = _numbers(tags, "RANK", "WORLD_SIZE", "LOCAL_RANK")
    port = tags.get("MASTER_PORT", "")
    torchrun_size, deepspeed_size, node = _numbers(tags, "LOCAL_WORLD_SIZE", "LOCAL_SIZE", "NODE_RANK")
    if local is not None and torchrun_size and "TORCHELASTIC_RESTART_COUNT" in tags:
        return Rank("torchrun", number, size, local, torchrun_size, port)
    if local is not None and deepspeed_size and "CROSS_RANK" in tags:
        return Rank("deepspeed", number, size, local, deepspeed_size, port)
    # Lightning leaves RANK as it was, which Kubeflow sets to the machine's number.
    if local and size and node is not None and number in {None, node}:
        # It starts its ranks in its own process group, where a shell gives each command a new one.
        launcher: Launcher = "manual" if leads_group else "lightning"
        return Rank(launcher, None if node else local, size, local, None, port)
    if number is None or (size is not None and (size == 1 or number >= size)):
        return None
    return Rank("manual", number, size, local, None, port)


def _open_mpi(tags: Mapping[str, str]) -> Rank | None:
    names = (f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
    number, size, local, local_size = _numbers(tags, *names)
    if number is None and (local is None or not local_size):
        return None
    return Rank("mpi", number, size, local, local_size, tags.get("PMIX_NAMESPACE", ""))


def _hydra(tags: Mapping[str, str]) -> Rank | None:
    number, size, local, local_size = _numbers(
        tags, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"
    )
    if local is None and (number is None or "SLURM_STEP_NUM_TASKS" in tags):  # srun can set PMI_RANK too
        return None
    return Rank("mpich", number, size, local, local_size, "")


def _srun(tags: Mapping[str, str]) -> Rank | None:
    number, size, local = _numbers(tags, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID")
    if number is None or not size or size == 1:
        return None
    step = f"{tags.get('SLURM_JOB_ID', '')}.{tags.get('SLURM_STEP_ID', '')}"
    return Rank("srun", number, size, local, None, step)


def _numbers(tags: Mapping[str, str], *names: str) -> list[int | None]:
    values = (tags.get(name, "") for name in names)
    return [int(value) if _COUNT.fullmatch(value) else None for value in values]
