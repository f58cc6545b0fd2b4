"""The table's rows in order. They are made on demand, so a tick pays only for those in view."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from jobtop.snapshot import Job, Process, Snapshot
from jobtop_tui.drawing import figures
from jobtop_tui.drawing.columns import Column
from jobtop_tui.drawing.forest import Forest, Parent
from jobtop_tui.drawing.steady import Steady

DEEPEST_INDENT = 3 * 12  # deeper levels would push the command off the screen


class View(NamedTuple):
    """What the operator chose to see."""

    flat: bool = False
    sort: Column | None = None  # None is by urgency
    reverse: bool = False
    text: str = ""
    user: str | None = None
    problems: bool = False
    folds: bool = True  # False lists every process

    @property
    def filters(self) -> bool:
        return bool(self.text or self.problems or self.user is not None)


class Row(NamedTuple):
    key: Hashable  # a ProcessId, a job's id, or what the siblings in a fold have in common
    processes: tuple[Process, ...] = ()  # one, or those of a fold
    job: Job | None = None  # on a job's own row
    branch: str = ""
    open: bool | None = None  # None if there is nothing to open
    hidden: int = 0  # descendants below a closed process
    zombies: int = 0  # among the processes that it stands for
    orphans: int = 0
    above: Hashable = None  # the key of the row that it hangs from


class Outline:
    def __init__(self, view: View | None = None) -> None:
        self.forest = Forest()
        self.jobs: dict[str, Job] = {}
        self.opened: dict[Hashable, bool] = {}  # where the operator overrode the default
        self.wanted: set[int] = set()  # the pids that the filters ask for
        self._view = view or View()
        self._snapshot: Snapshot | None = None
        self._families: dict[Parent, list[tuple[int, ...]]] = {}
        self._matches: set[int] = set()
        self._shown: set[int] | None = None  # None if nothing is filtered out
        self._orphans: set[int] = set()
        self._zombies_by_job: Counter[str] = Counter()
        self._orphans_by_job: Counter[str] = Counter()
        self._top: list[Job] | list[Process] = []
        self._memory, self._oom_seconds = Steady(), Steady()

    @property
    def view(self) -> View:
        return self._view

    @view.setter
    def view(self, view: View) -> None:
        self._view = view
        self._families.clear()
        if self._snapshot:
            self._select(self._snapshot, self.forest.processes.values())

    def update(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.jobs = {job.id: job for job in snapshot.jobs}
        self._orphans = {pid for f in snapshot.findings if f.kind == "orphans" for pid in f.pids}
        changed, regrouped = self.forest.update(snapshot.processes)
        if self._view.sort:
            regrouped.update(self.forest.parent(process.pid) or 0 for process in changed)
        for parent in regrouped:
            self._families.pop(parent, None)
        self._select(snapshot, changed)

    def rows(self) -> Iterator[Row]:
        for top in self._top:
            if isinstance(top, Process):
                yield self._row((top,), None, "", None)
                continue
            is_open = self.opened.get(
                top.id, top.kind != "system" or self._view.filters or not self._view.folds
            )
            zombies, orphans = self._zombies_by_job[top.id], self._orphans_by_job[top.id]
            yield Row(top.id, job=top, open=is_open, zombies=zombies, orphans=orphans)
            if is_open:
                yield from self._tree(top.id)

    def keep_in_view(self, process: Process) -> None:
        """Open the fold that a process has just joined."""
        parent = self.forest.parent(process.pid)
        if parent is not None and any(len(pids) > 1 and process.pid in pids for pids in self._family(parent)):
            self.opened[parent, process.name, process.command] = True

    def _select(self, snapshot: Snapshot, changed: Iterable[Process]) -> None:
        view, processes = self._view, self.forest.processes
        self._zombies_by_job = Counter(processes[pid].job for pid in self.forest.zombies)
        self._orphans_by_job = Counter(processes[pid].job for pid in self._orphans if pid in processes)
        troubled = {pid for finding in snapshot.findings for pid in finding.pids if pid in processes}
        self._shown = None
        if view.filters:
            for process in changed:
                (self._matches.add if self._match(process) else self._matches.discard)(process.pid)
            self._matches &= processes.keys()
            self.wanted = (
                self._matches & self._problems(snapshot, troubled) if view.problems else self._matches
            )
            self._shown = self.wanted if view.flat else self.forest.with_ancestors(self.wanted)
        if view.flat:
            listed = list(processes.values()) if self._shown is None else [processes[p] for p in self._shown]
            self._top = self._sorted_processes(listed, troubled)
        else:
            troubled_jobs = {processes[pid].job for pid in troubled} | {f.job for f in snapshot.findings}
            self._top = self._sorted_jobs(
                [job for job in snapshot.jobs if self._has_rows(job)], troubled_jobs
            )

    def _match(self, process: Process) -> bool:
        if self._view.user not in (None, process.user):
            return False
        job = self.jobs.get(process.job)
        words = (str(process.pid), process.user, process.name, process.job, job.name if job else "")
        return self._view.text.casefold() in " ".join((*words, *process.command)).casefold()

    def _problems(self, snapshot: Snapshot, troubled: set[int]) -> set[int]:
        odd = ("zombie", "stopped", "disk-wait")
        return troubled | {p.pid for p in snapshot.processes if p.oom_seconds is not None or p.state in odd}

    def _has_rows(self, job: Job) -> bool:
        return self._shown is None or not self._shown.isdisjoint(self.forest.children(job.id))

    def _sorted_jobs(self, jobs: list[Job], troubled: set[str | None]) -> list[Job]:
        if column := self._view.sort:
            return sorted(jobs, key=lambda j: column.order(figures.of_job(j)), reverse=self._view.reverse)
        memory = self._memory.settle({job.id: job.memory for job in jobs})
        soon = self._oom_seconds.settle({j.id: j.oom_seconds for j in jobs if j.oom_seconds is not None})
        return sorted(
            jobs,
            key=lambda j: (
                j.id not in troubled,
                soon.get(j.id, math.inf),
                j.kind == "system",
                -memory[j.id],
                j.id,
            ),
            reverse=self._view.reverse,
        )

    def _sorted_processes(self, listed: list[Process], troubled: set[int]) -> list[Process]:
        if column := self._view.sort:
            return sorted(
                listed, key=lambda p: column.order(figures.of_process(p)), reverse=self._view.reverse
            )
        memory = self._memory.settle({p.pid: p.rss for p in listed})
        soon = self._oom_seconds.settle({p.pid: p.oom_seconds for p in listed if p.oom_seconds is not None})
        return sorted(
            listed,
            key=lambda p: (soon.get(p.pid, math.inf), p.pid not in troubled, -memory[p.pid], p.pid),
            reverse=self._view.reverse,
        )

    def _family(self, parent: Parent) -> list[tuple[int, ...]]:
        """A parent's children in order, with the childless ones that look alike in one group."""
        if (family := self._families.get(parent)) is None:
            processes, children, column = self.forest.processes, self.forest.children, self._view.sort
            alike: dict[Hashable, list[int]] = {}
            for pid in sorted(children(parent)):
                alone = not self._view.folds or children(pid)
                alike.setdefault(pid if alone else (processes[pid].name, processes[pid].command), []).append(
                    pid
                )
            family = list(map(tuple, alike.values()))
            if column:
                family.sort(
                    key=lambda pids: column.order(figures.of_processes([processes[pid] for pid in pids])),
                    reverse=self._view.reverse,
                )
            if family:
                self._families[parent] = family
        return family

    def _visible(self, parent: Parent) -> list[tuple[int, ...]]:
        if self._shown is None:
            return self._family(parent)
        groups = (tuple(filter(self._shown.__contains__, pids)) for pids in self._family(parent))
        return [pids for pids in groups if pids]

    def _tree(self, job: str) -> Iterator[Row]:
        """Depth first, with a stack of its own, since a tree can be deeper than Python's."""
        processes = self.forest.processes
        stack: list[tuple[list[tuple[int, ...]], int, Parent, Hashable, str | None]]
        stack = [(self._visible(job), 0, job, job, None)]
        while stack:
            family, index, parent, above, indent = stack.pop()
            if index >= len(family):
                continue
            stack.append((family, index + 1, parent, above, indent))
            last = index == len(family) - 1
            branch = "" if indent is None else indent + ("└─ " if last else "├─ ")
            row = self._row(tuple(map(processes.__getitem__, family[index])), parent, branch, above)
            yield row
            if row.open:
                deeper = "" if indent is None else indent + ("   " if last else "│  ")
                if len(deeper) > DEEPEST_INDENT:
                    deeper = "…" + deeper[-DEEPEST_INDENT + 1 :]
                pids = family[index]
                below: list[tuple[int, ...]]
                below = [(pid,) for pid in pids] if len(pids) > 1 else self._visible(pids[0])
                stack.append((below, 0, pids[0], row.key, deeper))

    def _row(self, members: tuple[Process, ...], parent: Parent | None, branch: str, above: Hashable) -> Row:
        first, hidden = members[0], []
        key: Hashable = first.id
        is_open = None
        if len(members) > 1:
            key = parent, first.name, first.command
            is_open = self.opened.get(key, False)
        elif parent is not None and self.forest.children(first.pid):
            is_open = self.opened.get(key, True)
            hidden = [] if is_open else self.forest.descendants(first.pid)
        pids = [*hidden, *(process.pid for process in members)]
        zombies, orphans = len(self.forest.zombies.intersection(pids)), len(self._orphans.intersection(pids))
        return Row(key, members, None, branch, is_open, len(hidden), zombies, orphans, above)
