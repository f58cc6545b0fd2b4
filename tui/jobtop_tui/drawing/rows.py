"""The table's rows in order. They are made on demand, so a tick pays only for those in view."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from msgspec import Struct

from jobtop.sample.process import ProcessId
from jobtop.snapshot import Job, Process, Snapshot
from jobtop_tui.drawing.process_tree import JobTrees, Parent, likeness
from jobtop_tui.drawing.row_order import RowOrder
from jobtop_tui.drawing.siblings import Group, Siblings, total_of
from jobtop_tui.drawing.view import Filter, View
from jobtop_tui.drawing.wrappers import is_at_rest, only_starts_others, unwrap

MAX_INDENT = 3 * 12  # deeper levels would push the command off the screen

Folding = tuple[dict[Hashable, bool], frozenset[ProcessId]]


class Row(Struct, frozen=True, gc=False):
    key: Hashable  # a ProcessId, a job's id, or what the siblings in a fold have in common
    processes: tuple[Process, ...] = ()  # one, or those of a fold
    job: Job | None = None  # on a job's own row
    branch: str = ""
    open: bool | None = None  # None if there is nothing to open
    hidden: int = 0  # descendants below a closed process
    zombies: int = 0  # among the processes that it stands for
    orphans: int = 0
    above: Hashable = None  # the key of its parent's row
    name_is_shared: bool = False  # its job's user has another job of that name
    wrappers: tuple[Process, ...] = ()  # folded into its one process. No action takes them
    total: Process | None = None  # its one process, with the figures of all that the row hides added
    is_idle: bool = False  # its job has only shells, wrappers or jobtop itself
    rank_is_above: bool = False  # the row above a fold already shows its rank

    @property
    def figures(self) -> tuple[Process, ...]:
        """The processes that its columns show, so that the rows of a job add up."""
        return (self.total,) if self.total else self.processes


class RowList:
    def __init__(self, view: View | None = None) -> None:
        self.trees = JobTrees()
        self.jobs: dict[str, Job] = {}
        self.filter = Filter(self.trees)
        self._view = view or View()
        self._siblings = Siblings(self.trees, self.filter, self._view)
        self._order = RowOrder()
        self._opened: dict[Hashable, bool] = {}  # where the operator overrode the default
        self._snapshot: Snapshot | None = None
        self._orphans: set[int] = set()
        self._starters: set[str] = set()  # the jobs that only start others
        self._idle_jobs: set[str] = set()
        self._top: list[Job] | list[Process] = []
        self._start_again()

    @property
    def view(self) -> View:
        return self._view

    @view.setter
    def view(self, view: View) -> None:
        before, self._view, processes = self._view, view, self.trees.processes
        self._siblings.set_view(view)
        if self._snapshot:
            pids = self.filter.matches if view.narrows(before) else processes
            self._filter_and_sort(self._snapshot, [processes[pid] for pid in pids])

    @property
    def folding(self) -> Folding:
        """What the operator has opened and closed. Setting it puts that back."""
        return dict(self._opened), self._siblings.unwrapped

    @folding.setter
    def folding(self, folding: Folding) -> None:
        if folding != self.folding:
            self._opened = dict(folding[0])
            self._siblings.set_unwrapped(folding[1])
            self._start_again()

    def update(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.jobs = {job.id: job for job in snapshot.jobs}
        self._orphans = {pid for f in snapshot.findings if f.kind == "orphans" for pid in f.pids}
        changed, regrouped = self.trees.update(snapshot.processes)
        self._starters -= self.trees.altered_jobs
        altered = filter(None, map(self.jobs.get, self.trees.altered_jobs))
        self._starters.update(job.id for job in altered if only_starts_others(job, self.trees))
        self._siblings.forget(changed, regrouped)
        self._filter_and_sort(snapshot, changed)

    def rows(self) -> Iterator[Row]:
        """Iterate over the rows. Use one iterator at a time, since all share one lazy walk of the trees."""
        yield from self._listed
        for row in self._unlisted:
            self._listed.append(row)
            yield row

    def set_open(self, key: Hashable, is_open: bool) -> None:
        self._opened[key] = is_open
        self._start_again()

    def show_wrappers(self, wrappers: Iterable[Process], shown: bool) -> None:
        ids, before = {process.id for process in wrappers}, self._siblings.unwrapped
        self._siblings.set_unwrapped(before | ids if shown else before - ids)
        self._start_again()

    def fold_wrappers(self, top: Process) -> Process | None:
        """Fold the wrappers from `top` down again. Returns the process that they fold into, if any."""
        worker, wrappers = unwrap(top, self.trees, lambda process: process.pid not in self._siblings.flagged)
        if not wrappers or top.id not in self._siblings.unwrapped or self._view.text or self._view.flat:
            return None
        self.show_wrappers(wrappers, False)
        return worker

    def keep_in_view(self, process: Process) -> None:
        """Open the fold that a process has just joined, or the job that has just gone idle around it."""
        parent = self.trees.parent(process.pid)
        if self._view.flat:
            return
        if process.job in self._idle_jobs and process.job not in self._opened:
            self.set_open(process.job, True)
        for top in (process, self.trees.processes.get(process.ppid)):
            if top and process in self._siblings.unwrap(top)[1]:
                self.show_wrappers([process], True)
        if parent is not None and any(
            len(pids) > 1 and process.pid in pids for pids in self._siblings.under(parent)
        ):
            self.set_open((parent, *likeness(process)), True)

    def _start_again(self) -> None:
        self._listed: list[Row] = []
        self._unlisted = self._walk()

    def _walk(self) -> Iterator[Row]:
        processes = self.trees.processes
        zombies = Counter(processes[pid].job for pid in self.trees.zombies)
        orphans = Counter(processes[pid].job for pid in self._orphans if pid in processes)
        names = Counter([(job.name, job.user) for job in self.jobs.values()])
        has_work = any(job.kind != "system" and job.id not in self._idle_jobs for job in self.jobs.values())
        for top in self._top:
            if isinstance(top, Process):
                yield self._process_row(top)
                continue
            is_idle = top.id in self._idle_jobs
            is_aside = top.kind == "system" or (is_idle and has_work)
            is_open = self._opened.get(top.id, not is_aside or self._view.filters or not self._view.folds)
            yield Row(
                top.id,
                job=top,
                open=is_open,
                zombies=zombies[top.id],
                orphans=orphans[top.id],
                name_is_shared=names[top.name, top.user] > 1,
                is_idle=is_idle,
            )
            if is_open:
                yield from self._tree(top.id)

    def _filter_and_sort(self, snapshot: Snapshot, changed: Iterable[Process]) -> None:
        view, processes = self._view, self.trees.processes
        flagged = {pid for finding in snapshot.findings for pid in finding.pids if pid in processes}
        self._siblings.flagged, self._idle_jobs = flagged, set()
        self._start_again()
        self.filter.update(view, changed, self.jobs, flagged)
        shown = self.filter.shown
        if view.flat:
            listed = list(processes.values()) if shown is None else [processes[pid] for pid in shown]
            self._top = self._order.processes(listed, view, flagged, processes)
        else:
            flagged_jobs = {processes[pid].job for pid in flagged} | {f.job for f in snapshot.findings}
            starters = filter(None, map(self.jobs.get, self._starters - flagged_jobs))
            self._idle_jobs = {job.id for job in starters if is_at_rest(job)}
            jobs = [
                job
                for job in snapshot.jobs
                if shown is None or not shown.isdisjoint(self.trees.children(job.id))
            ]
            self._top = self._order.jobs(jobs, view, flagged_jobs, self._idle_jobs)

    def _tree(self, job: str) -> Iterator[Row]:
        """Walk a job's tree depth first, without recursion, since it can be deeper than Python's stack."""
        stack: list[tuple[Group, Parent, Hashable, str, str]]
        stack = [(pids, job, job, "", "") for pids in reversed(self._siblings.visible_under(job))]
        while stack:
            pids, parent, above, branch, indent = stack.pop()
            if len(pids) > 1:
                row = self._fold_row(pids, parent, branch, above)
            else:
                worker, wrappers = self._siblings.unwrap(self.trees.processes[pids[0]])
                row, pids = self._process_row(worker, branch, above, wrappers), (worker.pid,)
            yield row
            if row.open and (
                below := [(pid,) for pid in pids] if pids[1:] else self._siblings.visible_under(pids[0])
            ):
                if len(indent) > MAX_INDENT:
                    indent = "…" + indent[-MAX_INDENT + 1 :]
                stack.append((below[-1], pids[0], row.key, f"{indent}└─ ", f"{indent}   "))
                middle = pids[0], row.key, f"{indent}├─ ", f"{indent}│  "
                stack += [(siblings, *middle) for siblings in below[-2::-1]]

    def _process_row(
        self, process: Process, branch: str = "", above: Hashable = None, wrappers: tuple[Process, ...] = ()
    ) -> Row:
        key, pid, trees = process.id, process.pid, self.trees
        is_open = self._opened.get(key, True) if above and trees.children(pid) else None
        below = trees.descendants(pid) if is_open is False else []
        zombies, orphans = self._count_zombies_and_orphans([pid, *below])
        total = total_of(process, [*wrappers, *map(trees.processes.__getitem__, below)])
        return Row(
            key,
            (process,),
            branch=branch,
            open=is_open,
            hidden=len(below),
            zombies=zombies,
            orphans=orphans,
            above=above,
            wrappers=wrappers,
            total=total,
        )

    def _fold_row(self, pids: Group, parent: Parent, branch: str, above: Hashable) -> Row:
        processes = self.trees.processes
        members = tuple(map(processes.__getitem__, pids))
        key = parent, *likeness(members[0])
        zombies, orphans = self._count_zombies_and_orphans(pids)
        return Row(
            key,
            members,
            branch=branch,
            open=self._opened.get(key, False),
            zombies=zombies,
            orphans=orphans,
            above=above,
            rank_is_above=isinstance(parent, int) and processes[parent].rank == members[0].rank,
        )

    def _count_zombies_and_orphans(self, pids: Sequence[int]) -> tuple[int, int]:
        return len(self.trees.zombies.intersection(pids)), len(self._orphans.intersection(pids))
