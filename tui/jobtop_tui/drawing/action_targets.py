"""The processes that an action key applies to."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from jobtop.analysis.jobs.programs import program_named
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Finding, Job, Process
from jobtop.text import counted, printable


class ActionTargets(NamedTuple):
    title: str
    processes: tuple[Process, ...]
    job: str | None = None


def title_of(process: Process) -> str:
    """A script and a pid. Launchers and workers share the script of the ranks, so they keep their names."""
    program = program_named(process.name, process.command)
    return f"{program.title if program.role == 'work' else process.name} {process.pid}"


def titles_of(processes: Iterable[Process]) -> dict[ProcessId, str]:
    """What a dialog calls each process. A plan has only the kernel's name, which all ranks share."""
    return {process.id: with_rank(title_of(process), process.rank) for process in processes}


def members_of(subject: Job | Finding, processes: Mapping[int, Process]) -> tuple[Process, ...]:
    if isinstance(subject, Finding) and subject.kind == "oom-killed":
        return ()  # its processes are dead, and their pids may have been reused
    return tuple(processes[pid] for pid in subject.pids if pid in processes)


def main_process(
    subject: Job | Finding | tuple[Process, ...], processes: Mapping[int, Process]
) -> Process | None:
    """The one to look into: a finding's first process, or else the largest."""
    members = subject if isinstance(subject, tuple) else members_of(subject, processes)
    members = members[:1] if isinstance(subject, Finding) else members
    return max(members, key=lambda process: process.rss, default=None)


def targets_of(
    subject: Job | Finding | tuple[Process, ...], processes: Mapping[int, Process]
) -> ActionTargets:
    """The targets for a job, a finding or some processes. Raises RefusedError if there are none."""
    if isinstance(subject, Job):
        if subject.kind == "system":
            raise RefusedError("system is no job to act on; open it and choose one process")
        return ActionTargets(f"job {printable(subject.name)}", members_of(subject, processes), subject.id)
    members = members_of(subject, processes) if isinstance(subject, Finding) else subject
    if not members:
        raise RefusedError("This finding has no process to act on")
    if len(members) > 1:
        return ActionTargets(counted(len(members), "process"), members)
    return ActionTargets(printable(title_of(members[0])), members)
