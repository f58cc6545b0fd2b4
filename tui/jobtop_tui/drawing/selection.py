"""The processes that an action key applies to."""

from collections.abc import Mapping
from typing import NamedTuple

from jobtop.errors import RefusedError
from jobtop.snapshot import Finding, Job, Process
from jobtop.text import counted, printable


class Selection(NamedTuple):
    title: str
    processes: tuple[Process, ...]
    job: str | None = None


def members_of(subject: Job | Finding, processes: Mapping[int, Process]) -> tuple[Process, ...]:
    if isinstance(subject, Finding) and subject.kind == "oom-killed":
        return ()  # its pids are of the dead, and may be someone else's by now
    return tuple(processes[pid] for pid in subject.pids if pid in processes)


def select(subject: Job | Finding | tuple[Process, ...], processes: Mapping[int, Process]) -> Selection:
    """Raises RefusedError if there is nothing to act on."""
    if isinstance(subject, Job):
        if subject.kind == "system":
            raise RefusedError("system is no job to act on; open it and choose one process")
        return Selection(f"job {printable(subject.name)}", members_of(subject, processes), subject.id)
    members = members_of(subject, processes) if isinstance(subject, Finding) else subject
    if not members:
        raise RefusedError("This finding has no process to act on")
    if len(members) > 1:
        return Selection(counted(len(members), "process"), members)
    return Selection(f"{printable(members[0].name)} {members[0].pid}", members)
