"""The table's rows in order. They are made on demand, so a tick pays only for those in view."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from jobtop.sample import ProcessId
from jobtop.snapshot import Job, Process, Snapshot, gpu_memory_of, held_by, sum_of_known
from jobtop_tui.drawing.columns import OPTIONAL_SUMS, Column
from jobtop_tui.drawing.process_tree import JobTrees, Parent, likeness
from jobtop_tui.drawing.row_order import RowOrder
from jobtop_tui.drawing.wrappers import is_at_rest, is_idle_shell, only_starts_others, unwrap

MAX_INDENT = 3 * 12  # deeper levels would push the command off the screen


class View(NamedTuple):
    """What the operator chose to see."""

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

    @property
    def figures(self) -> tuple[Process, ...]:
        """The processes that its columns show, so that the rows of a job add up."""
        return (self.total,) if self.total else self.processes


class RowList:
    def __init__(self, view: View | None = None) -> None:
        self.trees = JobTrees()
        self.jobs: dict[str, Job] = {}
        self._opened: dict[Hashable, bool] = {}  # where the operator overrode the default
        self.wanted: set[int] = set()  # the pids that the filters ask for
        self._view = view or View()
        self._snapshot: Snapshot | None = None
        self._sibling_groups: dict[Parent, list[tuple[int, ...]]] = {}
        self._matches: set[int] = set()
        self._shown: set[int] | None = None  # None if nothing is filtered out
        self._orphans: set[int] = set()
        self._flagged: set[int] = set()
        self._unwrapped: set[ProcessId] = set()  # the wrappers that the operator asked to see
        self._starters: set[str] = set()  # the jobs that only start others
        self._idle_jobs: set[str] = set()
        self._zombies_by_job: Counter[str] = Counter()
        self._orphans_by_job: Counter[str] = Counter()
        self._top: list[Job] | list[Process] = []
        self._listed: list[Row] = []
        self._unlisted = self._walk()
        self._order = RowOrder()

    @property
    def view(self) -> View:
        return self._view

    @view.setter
    def view(self, view: View) -> None:
        before, self._view, processes = self._view, view, self.trees.processes
        if (before.sort, before.reverse, not before.text) != (view.sort, view.reverse, not view.text):
            self._sibling_groups.clear()
        narrower = before.filters and before.user == view.user and before.text in view.text
        if self._snapshot:
            self._filter_and_sort(
                self._snapshot, [processes[pid] for pid in self._matches] if narrower else processes.values()
            )

    @property
    def folding(self) -> tuple[dict[Hashable, bool], set[ProcessId]]:
        """What the operator has opened and closed. Setting it puts that back."""
        return dict(self._opened), set(self._unwrapped)

    @folding.setter
    def folding(self, folding: tuple[dict[Hashable, bool], set[ProcessId]]) -> None:
        if folding != self.folding:
            self._opened, self._unwrapped = dict(folding[0]), set(folding[1])
            self.show_wrappers((), True)

    def update(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.jobs = {job.id: job for job in snapshot.jobs}
        self._orphans = {pid for f in snapshot.findings if f.kind == "orphans" for pid in f.pids}
        changed, regrouped = self.trees.update(snapshot.processes)
        self._starters -= self.trees.altered_jobs
        altered = filter(None, map(self.jobs.get, self.trees.altered_jobs))
        self._starters.update(job.id for job in altered if only_starts_others(job, self.trees))
        if self._view.sort:  # a wrapper sorts by the process that it is folded into
            below = [*(process.pid for process in changed), *(p for p in regrouped if isinstance(p, int))]
            regrouped.update(self.trees.parent(pid) or 0 for pid in self.trees.with_ancestors(below))
        for parent in regrouped:
            self._sibling_groups.pop(parent, None)
        self._filter_and_sort(snapshot, changed)

    def rows(self) -> Iterator[Row]:
        """Iterate over the rows. Use one iterator at a time, since all share one lazy walk of the trees."""
        yield from self._listed
        for row in self._unlisted:
            self._listed.append(row)
            yield row

    def set_open(self, key: Hashable, is_open: bool) -> None:
        self._opened[key] = is_open
        self._listed, self._unlisted = [], self._walk()

    def show_wrappers(self, wrappers: Iterable[Process], shown: bool) -> None:
        ids = {process.id for process in wrappers}
        self._unwrapped = self._unwrapped | ids if shown else self._unwrapped - ids
        self._sibling_groups.clear()
        self._listed, self._unlisted = [], self._walk()

    def fold_wrappers(self, top: Process) -> Process | None:
        """Fold the wrappers from `top` down again. Returns the process that they fold into, if any."""
        worker, wrappers = unwrap(top, self.trees, lambda process: process.pid not in self._flagged)
        if not wrappers or top.id not in self._unwrapped or self._view.text or self._view.flat:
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
            if top and process in self._unwrap(top)[1]:
                self.show_wrappers([process], True)
        if parent is not None and any(
            len(pids) > 1 and process.pid in pids for pids in self._groups_under(parent)
        ):
            self.set_open((parent, *likeness(process)), True)

    def _walk(self) -> Iterator[Row]:
        names = Counter([(job.name, job.user) for job in self.jobs.values()])
        has_work = any(job.kind != "system" and job.id not in self._idle_jobs for job in self.jobs.values())
        for top in self._top:
            if isinstance(top, Process):
                yield self._process_row(top)
                continue
            is_idle = top.id in self._idle_jobs
            is_aside = top.kind == "system" or (is_idle and has_work)
            is_open = self._opened.get(top.id, not is_aside or self._view.filters or not self._view.folds)
            zombies, orphans = self._zombies_by_job[top.id], self._orphans_by_job[top.id]
            name_is_shared = names[top.name, top.user] > 1
            yield Row(
                top.id,
                job=top,
                open=is_open,
                zombies=zombies,
                orphans=orphans,
                name_is_shared=name_is_shared,
                is_idle=is_idle,
            )
            if is_open:
                yield from self._tree(top.id)

    def _filter_and_sort(self, snapshot: Snapshot, changed: Iterable[Process]) -> None:
        view, processes = self._view, self.trees.processes
        self._zombies_by_job = Counter(processes[pid].job for pid in self.trees.zombies)
        self._orphans_by_job = Counter(processes[pid].job for pid in self._orphans if pid in processes)
        flagged = {pid for finding in snapshot.findings for pid in finding.pids if pid in processes}
        self._flagged, self._idle_jobs = flagged, set()
        self._listed, self._unlisted, self._shown = [], self._walk(), None
        if view.filters:
            for process in changed:
                (self._matches.add if self._match(process) else self._matches.discard)(process.pid)
            self._matches &= processes.keys()
            self.wanted = (
                self._matches & self._problems(snapshot, flagged) if view.problems else self._matches
            )
            self._shown = self.wanted if view.flat else self.trees.with_ancestors(self.wanted)
        if view.flat:
            listed = list(processes.values()) if self._shown is None else [processes[p] for p in self._shown]
            self._top = self._order.processes(listed, view, flagged, processes)
        else:
            flagged_jobs = {processes[pid].job for pid in flagged} | {f.job for f in snapshot.findings}
            starters = filter(None, map(self.jobs.get, self._starters - flagged_jobs))
            self._idle_jobs = {job.id for job in starters if is_at_rest(job)}
            jobs = [job for job in snapshot.jobs if self._has_rows(job)]
            self._top = self._order.jobs(jobs, view, flagged_jobs, self._idle_jobs)

    def _unwrap(self, top: Process) -> tuple[Process, tuple[Process, ...]]:
        if self._view.text or not self._view.folds:
            return top, ()
        worker, wrappers = unwrap(
            top, self.trees, lambda it: it.pid not in self._flagged and it.id not in self._unwrapped
        )
        return (worker, wrappers) if self._shown is None or worker.pid in self._shown else (top, ())

    def _match(self, process: Process) -> bool:
        if self._view.user not in (None, process.user):
            return False
        if not self._view.text:
            return True
        job = self.jobs.get(process.job)
        words = (str(process.pid), process.user, process.name, process.job, job.name if job else "")
        rank = () if process.rank is None else (f"rank {process.rank}",)
        return self._view.text.casefold() in " ".join((*words, *rank, *process.command)).casefold()

    def _problems(self, snapshot: Snapshot, flagged: set[int]) -> set[int]:
        abnormal = ("zombie", "stopped", "disk-wait")
        return flagged | {
            p.pid for p in snapshot.processes if p.oom_seconds is not None or p.state in abnormal
        }

    def _has_rows(self, job: Job) -> bool:
        return self._shown is None or not self._shown.isdisjoint(self.trees.children(job.id))

    def _groups_under(self, parent: Parent) -> list[tuple[int, ...]]:
        """A parent's children in order, with the childless ones that look alike in one group."""
        if (groups := self._sibling_groups.get(parent)) is None:
            processes, children, column = self.trees.processes, self.trees.children, self._view.sort
            alike: dict[Hashable, list[int]] = {}
            for pid in sorted(children(parent)):
                alone = not self._view.folds or children(pid)
                alike.setdefault(pid if alone else likeness(processes[pid]), []).append(pid)
            groups = list(map(tuple, alike.values()))
            if column:
                groups.sort(
                    key=lambda pids: column.order(column.of_processes(self._figures(pids))),
                    reverse=self._view.reverse,
                )
            else:
                groups.sort(key=lambda pids: is_idle_shell(processes[pids[0]], self.trees))
            if groups:
                self._sibling_groups[parent] = groups
        return groups

    def _figures(self, pids: tuple[int, ...]) -> Sequence[Process]:
        members = [self.trees.processes[pid] for pid in pids]
        if len(pids) > 1 or not self.trees.children(pids[0]):
            return members
        worker, wrappers = self._unwrap(members[0])
        return [_total(worker, wrappers) or worker]

    def _visible(self, parent: Parent) -> list[tuple[int, ...]]:
        if self._shown is None:
            return self._groups_under(parent)
        groups = (tuple(filter(self._shown.__contains__, pids)) for pids in self._groups_under(parent))
        return [pids for pids in groups if pids]

    def _tree(self, job: str) -> Iterator[Row]:
        """Walk a job's tree depth first, without recursion, since it can be deeper than Python's stack."""
        stack: list[tuple[tuple[int, ...], Parent, Hashable, str, str]]
        stack = [(pids, job, job, "", "") for pids in reversed(self._visible(job))]
        while stack:
            pids, parent, above, branch, indent = stack.pop()
            if len(pids) > 1:
                row = self._fold_row(pids, parent, branch, above)
            else:
                worker, wrappers = self._unwrap(self.trees.processes[pids[0]])
                row, pids = self._process_row(worker, branch, above, wrappers), (worker.pid,)
            yield row
            if row.open and (below := [(pid,) for pid in pids] if pids[1:] else self._visible(pids[0])):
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
        total = _total(process, [*wrappers, *map(trees.processes.__getitem__, below)])
        return Row(
            key,
            (process,),
            None,
            branch,
            is_open,
            len(below),
            zombies,
            orphans,
            above,
            False,
            wrappers,
            total,
        )

    def _fold_row(self, pids: tuple[int, ...], parent: Parent, branch: str, above: Hashable) -> Row:
        members = tuple(map(self.trees.processes.__getitem__, pids))
        key = parent, *likeness(members[0])
        return Row(
            key,
            members,
            None,
            branch,
            self._opened.get(key, False),
            0,
            *self._count_zombies_and_orphans(pids),
            above,
        )

    def _count_zombies_and_orphans(self, pids: Sequence[int]) -> tuple[int, int]:
        return len(self.trees.zombies.intersection(pids)), len(self._orphans.intersection(pids))


def _total(process: Process, hidden: Sequence[Process]) -> Process | None:
    if not hidden:
        return None
    members = process, *hidden
    optional = (name for name in OPTIONAL_SUMS if hasattr(process, name))
    return replace(
        process,
        held=sum(map(held_by, members)),
        cpu_percent=sum_of_known(p.cpu_percent for p in members),
        gpu_memory=gpu_memory_of(members),
        **{name: sum_of_known(getattr(p, name, None) for p in members) for name in optional},
    )
