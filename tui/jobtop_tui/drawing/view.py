"""What the operator chose to see, and the processes that pass its filters."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from jobtop.snapshot import Job, Process
from jobtop_tui.drawing.columns import Column
from jobtop_tui.drawing.process_tree import JobTrees

ABNORMAL_STATES = ("zombie", "stopped", "disk-wait")


class View(NamedTuple):
    flat: bool = False
    sort: Column[Any] | None = None  # None is by urgency
    reverse: bool = False
    text: str = ""
    user: str | None = None
    problems: bool = False
    folds: bool = True  # False lists every process

    @property
    def filters(self) -> bool:
        return bool(self.text or self.problems or self.user is not None)

    def narrows(self, before: "View") -> bool:
        """Whether only what matched before can match now."""
        return before.filters and before.user == self.user and before.text in self.text

    def matches(self, process: Process, job: Job | None) -> bool:
        """Whether a process has the user and the text."""
        if self.user not in (None, process.user):
            return False
        if not self.text:
            return True
        words = (str(process.pid), process.user, process.name, process.job, job.name if job else "")
        rank = () if process.rank is None else (f"rank {process.rank}",)
        return self.text.casefold() in " ".join((*words, *rank, *process.command)).casefold()


class Filter:
    """The pids that pass a view's filters. It looks again only at the processes that have changed."""

    def __init__(self, trees: JobTrees) -> None:
        self._trees = trees
        self.matches: set[int] = set()  # by user and text
        self.wanted: set[int] = set()  # by every filter
        self.shown: set[int] | None = None  # with their ancestors; None if nothing is filtered out

    def update(
        self, view: View, changed: Iterable[Process], jobs: Mapping[str, Job], flagged: set[int]
    ) -> None:
        if not view.filters:
            self.shown = None
            return
        processes = self._trees.processes
        for process in changed:
            if view.matches(process, jobs.get(process.job)):
                self.matches.add(process.pid)
            else:
                self.matches.discard(process.pid)
        self.matches &= processes.keys()
        self.wanted = self.matches
        if view.problems:
            self.wanted = {pid for pid in self.matches if pid in flagged or _is_unwell(processes[pid])}
        self.shown = self.wanted if view.flat else self._trees.with_ancestors(self.wanted)


def _is_unwell(process: Process) -> bool:
    return process.oom_seconds is not None or process.state in ABNORMAL_STATES
