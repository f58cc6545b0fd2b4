"""What one dead job left behind."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.orphan_verdicts import Verdict
from jobtop.analysis.jobs.programs import SESSION_ROLES
from jobtop.sample import ProcessSample


class OrphanSet(NamedTuple):
    id: str
    heads: Sequence[ProcessSample]
    evidence: Sequence[str]
    outlived: str | None = None
    noun: str = "process"
    number: int | None = None  # of what the noun names, if that is not every process
    proven: bool = True
    parents: Sequence[str] = ()  # the dead ones, where the workers of several runs can gather under one id


def family(context: RuleContext, heads: Iterable[ProcessSample], seen: set[int]) -> list[ProcessSample]:
    """The living among these and their descendants, without those in `seen`, to which it adds.

    A shell, a tmux or jobtop is nobody's leftover, and neither is what runs below it.
    """
    grouping, members = context.grouping, list(heads)
    found = []
    for process in members:
        pid = process.pid
        if (
            pid not in seen
            and grouping.programs[pid].role not in SESSION_ROLES
            and pid not in grouping.guests
        ):
            seen.add(pid)
            members += context.tree.children(pid)
            if process.state != "zombie":
                found.append(process)
    return found


def heads_of(context: RuleContext, job: str) -> list[ProcessSample]:
    """The living members of a job whose parents are outside it."""
    job_of = context.grouping.job_of
    members = map(context.tree.processes.__getitem__, context.grouping.groups[job].pids)
    return [process for process in members if job_of.get(process.ppid) != job and process.state != "zombie"]


class Grace:
    """The time that a process gets to end by itself, as one tick sees it."""

    def __init__(self, context: RuleContext, seconds: float) -> None:
        self._scene, self._seconds = context, seconds
        self.given = False  # some process that was asked about still has time

    def is_over(self, process: ProcessSample) -> bool:
        """If jobtop did not see its parent die, its age has to do."""
        loss = self._scene.grouping.reparenting.losses.get(process.pid)
        over = self._scene.sample.clock - (loss.clock if loss else process.start_time) >= self._seconds
        self.given |= not over
        return over

    def sorted_out(
        self, verdicts: Mapping[int, Verdict], helpers: Collection[int] = ()
    ) -> Iterator[tuple[bool, list[ProcessSample], list[str]]]:
        """The overdue that are proven and then those that are not, each lot with its reasons."""
        processes = self._scene.tree.processes
        lots: dict[str, list[int]] = {"proven": [], "suspected": [], "undecided": []}
        for pid, verdict in verdicts.items():
            if pid not in helpers and verdict.state != "working":
                lots[verdict.state if self.is_over(processes[pid]) else "undecided"].append(pid)
        self.given |= bool(lots["undecided"])
        for state in ("proven", "suspected"):
            if pids := lots[state]:
                reasons = list(dict.fromkeys(verdicts[pid].reason for pid in pids))
                pids += [pid for pid in helpers if verdicts[pid].state == state and not lots["undecided"]]
                yield state == "proven", [processes[pid] for pid in pids], reasons

    def members(
        self, heads: Iterable[ProcessSample]
    ) -> Iterator[tuple[bool, list[ProcessSample], list[str]]]:
        """The same, for what belonged to something that has ended."""
        return self.sorted_out(self._scene.grouping.judge.verdicts({head.pid: "member" for head in heads}))
