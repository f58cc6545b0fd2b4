"""Asks Slurm what it gave a job on each node."""

import re
from typing import NamedTuple

from jobtop.sources.linux.cgroup_cpu import count_listed
from jobtop.sources.probes.slurm_commands import SlurmCommands
from jobtop.units import MIB

_RECORD = re.compile(r"^JobId=([0-9]+) ", re.MULTILINE)
_NODES = re.compile(r"^ +Nodes=(\S+) CPU_IDs=([0-9,-]+) Mem=([0-9]+)(?: GRES=(\S*))?", re.MULTILINE)
_GPU_COUNT = re.compile(r"(?:^|,)gpu(?::[^:(,]+)?:([0-9]+)(?=[(,]|$)")
_SPREAD_GPUS = re.compile(r"^ +TresPer(?:Job|Task|Socket)=\S*?\bgpu(?::([\w.-]+))?[:=][0-9]", re.MULTILINE)


class NodeShare(NamedTuple):
    """What a job has on each of some nodes."""

    nodes: str  # such as gpu[01-04]
    cpus: int
    memory: int | None  # None where Slurm does not allocate memory
    gpus: int


class Allocation(NamedTuple):
    name: str
    user: str
    shares: tuple[NodeShare, ...]
    # If it asked for GPUs other than by the node: their type, or "" for any.
    spread_gpus: str | None


def allocations(job: str, seconds: float) -> dict[str, Allocation] | None:
    """The allocations, by number, of a job and of the rest of an array or heterogeneous job that it leads.

    It is None if Slurm does not answer.
    """
    output = SlurmCommands().output("scontrol", "--all", "--details", "show", "job", job, seconds=seconds)
    if output is None:
        return None
    _, *parts = _RECORD.split(output)
    return dict(zip(parts[::2], map(_allocation, parts[1::2]), strict=True))


def _allocation(record: str) -> Allocation:
    name, user = re.search(r"JobName=(.*)", record), re.search(r"^ +UserId=([^(\n]+)", record, re.MULTILINE)
    spread = _SPREAD_GPUS.search(record)
    shares = (
        NodeShare(
            nodes, count_listed(cpus), int(memory) * MIB or None, sum(map(int, _GPU_COUNT.findall(gres)))
        )
        for nodes, cpus, memory, gres in _NODES.findall(record)
    )
    return Allocation(
        name[1] if name else "", user[1] if user else "", tuple(shares), spread and (spread[1] or "")
    )
