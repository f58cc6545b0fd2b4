"""The processes of the latest snapshot as one tree for each job, kept up to date by what changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import TypeVar

from jobtop.process_changes import update_processes
from jobtop.snapshot import Process

Parent = int | str  # a pid, or the job's id for a process at the top of its job
KeyT = TypeVar("KeyT")


class JobTrees:
    def __init__(self) -> None:
        self.processes: dict[int, Process] = {}
        self.zombies: set[int] = set()
        self.altered_jobs: set[str] = set()  # those whose processes or children the last update changed
        self._by_ppid: defaultdict[int, set[int]] = defaultdict(set)
        self._children: defaultdict[Parent, set[int]] = defaultdict(set)
        self._parents: dict[int, Parent] = {}

    def children(self, parent: Parent) -> Collection[int]:
        return self._children.get(parent, ())

    def parent(self, pid: int) -> Parent | None:
        return self._parents.get(pid)

    def starts_other_job(self, pid: int) -> bool:
        return len(self._by_ppid.get(pid, ())) > len(self.children(pid))

    def descendants(self, pid: int) -> list[int]:
        found = list(self.children(pid))
        for child in found:
            found.extend(self.children(child))
        return found

    def with_ancestors(self, pids: Iterable[int]) -> set[int]:
        found: set[int] = set()
        for start in pids:
            pid: Parent = start
            while isinstance(pid, int) and pid not in found and pid in self._parents:
                found.add(pid)
                pid = self._parents[pid]
        return found

    def update(self, processes: tuple[Process, ...]) -> tuple[list[Process], set[Parent]]:
        """Apply a snapshot. Returns the new or changed processes, and the parents that must regroup."""
        changed, replaced, ended = update_processes(self.processes, processes)
        moved: set[int] = set()
        self.altered_jobs = set()
        for process, old in zip(changed, replaced, strict=True):
            (self.zombies.add if process.state == "zombie" else self.zombies.discard)(process.pid)
            if old is None or _grouping_key(old) != _grouping_key(process):
                if old:
                    _discard(self._by_ppid, old.ppid, old.pid)
                    self._alter(old)
                self._alter(process)
                self._by_ppid[process.ppid].add(process.pid)
                moved.add(process.pid)
        for process in ended:
            _discard(self._by_ppid, process.ppid, process.pid)
            self.zombies.discard(process.pid)
            self._alter(process)
            moved.add(process.pid)
        return changed, self._reparent(moved.union(*(self._by_ppid.get(pid, ()) for pid in moved)))

    def _alter(self, process: Process) -> None:
        self.altered_jobs.add(process.job)
        if parent := self.processes.get(process.ppid):
            self.altered_jobs.add(parent.job)

    def _reparent(self, pids: set[int]) -> set[Parent]:
        touched: set[Parent] = set()
        for pid in pids:
            if (old := self._parents.pop(pid, None)) is not None:
                _discard(self._children, old, pid)
                touched.add(old)
            if process := self.processes.get(pid):
                parent = self._parents[pid] = self._parent_of(process)
                self._children[parent].add(pid)
                touched.add(parent)
        # Only childless siblings fold, so gaining or losing a child regroups the generation above.
        return touched | {self._parents[pid] for pid in touched if pid in self._parents}

    def _parent_of(self, process: Process) -> Parent:
        parent = self.processes.get(process.ppid)
        # A parent is older than its child. That also rules out the loops that a reused pid can make.
        older = parent and (parent.start_time, parent.pid) < (process.start_time, process.pid)
        return parent.pid if parent and older and parent.job == process.job else process.job


def likeness(process: Process) -> tuple[object, ...]:
    """What the siblings in a fold have in common. Ranks and GPUs differ, so that the odd one stands out."""
    return process.name, process.command, process.rank, process.gpus or ()


def _grouping_key(process: Process) -> tuple[object, ...]:
    return process.start_time, process.ppid, process.job, *likeness(process)


def _discard(sets: dict[KeyT, set[int]], key: KeyT, pid: int) -> None:
    sets[key].discard(pid)
    if not sets[key]:
        del sets[key]
