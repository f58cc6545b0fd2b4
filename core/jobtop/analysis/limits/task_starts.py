"""Follows which processes start threads and children, to name the one that piles them up."""

from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from jobtop.analysis.tree import Change, ProcessTree
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Sample

MAX_STARTS = 2000
MIN_CHILDREN = 3  # from here a parent answers for its new children's threads too
PEER_SHARE = 0.2  # of the most that any has added; one that has added less is a bystander
EXPLAINED_SHARE = 0.25  # of the rise; if processes explain less, none of them is blamed


class _Start(NamedTuple):
    clock: float
    process: ProcessId
    threads: int  # negative where they ended
    children: int


class TaskStarts:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._starts: deque[_Start] = deque(maxlen=MAX_STARTS)

    def follow(self, sample: Sample, change: Change) -> None:
        def count_child(process: ProcessSample, children: int) -> None:
            if parent := self._tree.parent(process):
                self._starts.append(_Start(sample.clock, parent.id, 0, children))

        for process in change.ended.values():
            count_child(process, -1)
        for process in sample.changed:
            before = change.before[process.pid]
            if not before:
                count_child(process, 1)
            if more := process.threads - (before.threads if before else 1):
                self._starts.append(_Start(sample.clock, process.id, more, 0))

    def causes(self, covers: Callable[[ProcessSample], bool], since: float, rise: int) -> list[int]:
        """The pids that have added most of a rise in tasks since then, the first the most."""
        processes = self._tree.processes
        threads: Counter[int] = Counter()
        children: Counter[int] = Counter()
        for start in self._starts:
            process = processes.get(start.process.pid)
            if start.clock > since and process and process.id == start.process and covers(process):
                threads[process.pid] += start.threads
                children[process.pid] += start.children
        added = children.copy()
        for pid, more in threads.items():
            process = processes[pid]
            is_one_of_many = process.start_time > since and children[process.ppid] >= MIN_CHILDREN
            added[process.ppid if is_one_of_many else pid] += more
        ranked = (+added).most_common()
        causes = {pid: more for pid, more in ranked if more >= PEER_SHARE * ranked[0][1]}
        explained = len(self._starts) == MAX_STARTS or sum(causes.values()) >= EXPLAINED_SHARE * rise
        return list(causes) if explained else []

    def made_of(self, pid: int) -> str:
        """What most of a process's tasks are."""
        children = self._tree.children(pid)
        if self._tree.processes[pid].threads > len(children):
            return "threads"
        zombies = sum(child.state == "zombie" for child in children)
        return "zombies" if zombies > len(children) / 2 else "child processes"

    def tasks_of(self, process: ProcessSample) -> int:
        return process.threads + len(self._tree.children(process.pid))
