"""What the searches for orphans share: their result, and the grace period."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.orphan_reasons import Verdict
from jobtop.analysis.jobs.programs import SESSION_ROLES
from jobtop.sample.process import ProcessSample


class OrphanSet(NamedTuple):
    """The processes that one dead job left behind. The descendants of `roots` belong to it too."""

    id: str
    roots: Sequence[ProcessSample]
    evidence: Sequence[str]
    outlived: str | None = None
    noun: str = "process"
    number: int | None = None  # how many the noun names, if that is not every process
    proven: bool = True
    parents: Sequence[str] = ()  # the dead ones, where the workers of several runs can gather under one id


def with_descendants(
    context: RuleContext, roots: Iterable[ProcessSample], seen: set[int]
) -> list[ProcessSample]:
    """The living processes among `roots` and their descendants, without those in `seen`, to which it adds.

    A shell, a tmux or jobtop is never an orphan, and neither is what runs below it.
    """
    grouping, members = context.grouping, list(roots)
    found = []
    for process in members:
        pid = process.pid
        if (
            pid not in seen
            and grouping.programs[pid].role not in SESSION_ROLES
            and pid not in grouping.outsiders
        ):
            seen.add(pid)
            members += context.tree.children(pid)
            if process.state != "zombie":
                found.append(process)
    return found


def roots_of(context: RuleContext, job: str) -> list[ProcessSample]:
    """The living members of a job whose parents are outside it."""
    job_of = context.grouping.job_of
    members = map(context.tree.processes.__getitem__, context.grouping.groups[job].pids)
    return [process for process in members if job_of.get(process.ppid) != job and process.state != "zombie"]


class GracePeriod:
    """The time that a process gets to end by itself, as one tick sees it."""

    def __init__(self, context: RuleContext, seconds: float) -> None:
        self._context, self._seconds = context, seconds
        self.pending = False  # some process that was asked about still has time

    def is_over(self, process: ProcessSample) -> bool:
        """Whether its time is up, counted from its parent's death or, if that was not seen, its start."""
        death = self._context.grouping.reparenting.parent_deaths.get(process.pid)
        over = self._context.sample.clock - (death.clock if death else process.start_time) >= self._seconds
        self.pending |= not over
        return over

    def overdue(
        self, verdicts: Mapping[int, Verdict], helpers: Collection[int] = ()
    ) -> Iterator[tuple[bool, list[ProcessSample], list[str]]]:
        """The processes whose time is up, as (proven, processes, reasons), the proven ones first."""
        processes = self._context.tree.processes
        by_state: dict[str, list[int]] = {"proven": [], "suspected": [], "undecided": []}
        for pid, verdict in verdicts.items():
            if pid not in helpers and verdict.state != "working":
                by_state[verdict.state if self.is_over(processes[pid]) else "undecided"].append(pid)
        self.pending |= bool(by_state["undecided"])
        for state in ("proven", "suspected"):
            if pids := by_state[state]:
                reasons = list(dict.fromkeys(verdicts[pid].reason for pid in pids))
                pids += [pid for pid in helpers if verdicts[pid].state == state and not by_state["undecided"]]
                yield state == "proven", [processes[pid] for pid in pids], reasons

    def overdue_members(
        self, roots: Iterable[ProcessSample]
    ) -> Iterator[tuple[bool, list[ProcessSample], list[str]]]:
        """The result of `overdue` for processes that are known to belong to a job that has ended."""
        return self.overdue(
            self._context.grouping.classifier.verdicts({root.pid: "member" for root in roots})
        )
