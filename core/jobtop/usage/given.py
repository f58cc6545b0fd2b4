"""Finds the CPUs, memory and GPUs that a job was given on this node."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jobtop.background import within
from jobtop.snapshot import BATCH_KINDS, Job, Process
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.scontrol import Allocation, allocations
from jobtop.sources.probes.slurm_commands import script_context
from jobtop.sources.process.launch import MAX_ENVIRONMENT

SLURM_SECONDS = 5  # for all questions together; the environment and the cgroup answer for the rest
READ_SECONDS = 1  # an environment cannot be read while its process holds its memory lock
MAX_READ = 3  # of a job's processes, the oldest first
_VARIABLE = re.compile(
    rb"\0(SLURM_[CG]PUS_ON_NODE|SLURMD_NODENAME|NCPUS|PBS_NUM_PPN|LSB_MCPU_HOSTS|CUDA_VISIBLE_DEVICES)"
    rb"=([^\0]+)"
)


class Given(NamedTuple):
    cpus: float | None = None
    memory: int | None = None
    gpus: int | None = None
    user: str | None = None
    name: str | None = None


class Schedulers:
    """What each job's scheduler or runtime states, apart from its cgroup."""

    def __init__(self, procfs: Procfs, host: str) -> None:
        self._procfs, self._host = procfs, host.partition(".")[0]
        self._allocations: dict[str, Allocation] = {}
        self._slurm_seconds = 0.0 if script_context() else float(SLURM_SECONDS)

    def given(self, job: Job, members: Sequence[Process]) -> Given:
        if job.kind in {"pod", "container"}:
            return Given(gpus=within(READ_SECONDS, functools.partial(self._devices, members)))
        if job.kind not in BATCH_KINDS:
            return Given()
        variables = within(READ_SECONDS, functools.partial(self._variables, members)) or {}
        given = Given(self._cpus(job.kind, variables), gpus=_gpus(job, variables))
        if not (allocation := self._allocation(job)):
            return given
        node = variables.get("SLURMD_NODENAME", self._host)
        shares = [share for share in allocation.shares if share.nodes == node] or allocation.shares
        if len({share[1:] for share in shares}) == 1:
            given = Given(shares[0].cpus, shares[0].memory, shares[0].gpus)
        return given._replace(user=allocation.user, name=allocation.name)

    def _allocation(self, job: Job) -> Allocation | None:
        ids = (each.removeprefix("slurm:") for each in (job.id, *job.aliases) if job.kind == "slurm")
        if not (number := next(filter(str.isdecimal, ids), None)):
            return None
        if number not in self._allocations and self._slurm_seconds > 0:
            began = time.monotonic()
            found = allocations(number, self._slurm_seconds)
            self._allocations |= found or {}
            self._slurm_seconds = 0 if found is None else self._slurm_seconds - (time.monotonic() - began)
        return self._allocations.get(number)

    def _cpus(self, kind: str, variables: Mapping[str, str]) -> int | None:
        words = variables.get("LSB_MCPU_HOSTS", "").split()  # each host, and then its count
        by_host = {host.partition(".")[0]: n for host, n in zip(words[::2], words[1::2], strict=False)}
        count = {
            "slurm": variables.get("SLURM_CPUS_ON_NODE"),
            "pbs": variables.get("NCPUS") or variables.get("PBS_NUM_PPN"),
            "lsf": by_host.get(self._host),
        }[kind]
        return _count(count)

    def _variables(self, members: Sequence[Process]) -> dict[str, str]:
        """The variables of the oldest process that has them, since a step's may cover only part of a job."""
        for process in members[:MAX_READ]:
            with contextlib.suppress(OSError):
                if found := _VARIABLE.findall(
                    b"\0" + self._procfs.read(process.pid, "environ", MAX_ENVIRONMENT)
                ):
                    return {name.decode(): value.decode(errors="replace") for name, value in found}
        return {}

    def _devices(self, members: Sequence[Process]) -> int | None:
        """The GPUs whose devices its containers have. A privileged one has all, without being given them."""
        names: set[str] = set()
        for process in members:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                names.update(os.listdir(f"{self._procfs.root}/{process.pid}/root/dev"))
        if not names or "kmsg" in names:
            return None
        return sum(bool(re.fullmatch(r"nvidia[0-9]+", name)) for name in names)


def _gpus(job: Job, variables: Mapping[str, str]) -> int | None:
    if job.kind == "pbs":  # its cgroup hook lists them by UUID
        return (
            len(re.findall(r"\b(?:GPU|MIG)-[0-9a-f]{8}", variables.get("CUDA_VISIBLE_DEVICES", ""))) or None
        )
    return len(job.given_gpus) if job.given_gpus else _count(variables.get("SLURM_GPUS_ON_NODE"))


def _count(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[1-9][0-9]{0,5}", text) else None
