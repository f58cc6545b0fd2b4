"""Tells whether a process's parent is the one that started it. `ppid == 1` is no test of that."""

from collections.abc import Iterable
from typing import NamedTuple

from jobtop.analysis.jobs.programs import program_of
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Sample
from jobtop.sample.waits import LostTies

DAEMONISING_SECONDS = 5  # a parent that means to leave its child behind does so at once


class ParentDeath(NamedTuple):
    """A parent's death that jobtop saw."""

    parent: ProcessSample
    clock: float


class Reparenting:
    """Remembers which processes have lost their parent.

    A parent that is out of sight proves nothing: it may be hidden, or outside an attached tree.
    """

    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self.parent_deaths: dict[int, ParentDeath] = {}  # by the child's pid
        self._unpiped: set[ProcessId] = set()
        self.lost_ties: dict[ProcessId, LostTies] = {}
        self._ties_read: tuple[LostTies, ...] | None = None

    def update(self, sample: Sample, change: Change, altered: Iterable[ProcessSample]) -> list[ProcessSample]:
        """Note the parents that died, and return the processes whose ties to a parent have come or gone."""
        for pid in change.ended:
            self.parent_deaths.pop(pid, None)
        for process in altered:
            before = change.before[process.pid]
            if before and before.ppid != process.ppid:
                parent = change.ended.get(before.ppid) or self._tree.processes.get(before.ppid)
                if parent:
                    self.parent_deaths.setdefault(process.pid, ParentDeath(parent, sample.clock))
        known, self._unpiped = self._unpiped, set(sample.traces.unpiped or ())
        affected = known ^ self._unpiped
        if sample.traces.lost_ties is not self._ties_read:
            self._ties_read = sample.traces.lost_ties
            affected |= {ties.process for ties in {*self.lost_ties.values()} ^ {*(self._ties_read or ())}}
            self.lost_ties = {ties.process: ties for ties in self._ties_read or ()}
        return list(filter(None, (self._tree.processes.get(process.pid) for process in affected)))

    def is_adopted(self, process: ProcessSample) -> bool:
        """Whether its parent is not the one that started it, or is an init, of which that cannot be told."""
        if process.forked or process.pid in self.parent_deaths:
            return process.pid in self.parent_deaths or self.is_adopted_fork(process)
        if not (parent := self._tree.parent(process)):
            return False
        if process.session not in {parent.session, process.pid}:
            return True
        program = program_of(parent)
        if parent.pid != 1:
            return program.role == "supervisor"
        # A program that runs as pid 1 of a container has workers of its own.
        return program.role != "work" or program.shell or process.group != parent.group

    def original_parent(self, process: ProcessSample) -> ProcessSample | None:
        """The process's parent, or None if that may only have adopted it."""
        parent = self._tree.parent(process)
        if not parent or process.pid in self.parent_deaths:
            return None
        if process.session == parent.session:
            return parent
        return parent if process.session == process.pid and parent.pid != 1 else None

    def is_adopted_fork(self, process: ProcessSample) -> bool:
        """Whether it is a copy, made by fork, of some process other than its parent."""
        if not process.forked:
            return False
        if process.pid in self.parent_deaths:
            return True
        if not (parent := self._tree.parent(process)):
            return False
        if process.stack and parent.stack:
            return process.stack != parent.stack  # exec draws a new one
        # Another user's stack cannot be read, but a fork copies the command line too.
        adopts = parent.pid == 1 or program_of(parent).role == "supervisor"
        commands = process.launch.command, parent.launch.command
        return adopts and all(commands) and commands[0] != commands[1]

    def is_adopted_helper(self, process: ProcessSample) -> bool:
        """Whether a child of multiprocessing or loky has lost the parent that started it.

        Such a child keeps its parent's session and process group.
        """
        if process.forked or process.pid in self.parent_deaths:
            return process.pid in self.parent_deaths or self.is_adopted_fork(process)
        parent = self._tree.parent(process)
        if not parent or not parent.launch.command:
            return False
        program, apart = program_of(parent), process.session not in {parent.session, process.pid}
        regrouped = apart or process.group not in {parent.group, process.pid}
        if program.python:  # it may have called setsid after it started them
            return process.id in self._unpiped or (parent.pid == 1 and regrouped)
        # Blender and uWSGI embed Python, and `sys.executable` can be a script that passes its arguments on.
        passes_on = parent.launch.command[-1:] == process.launch.command[-1:]
        return regrouped or (not passes_on and (program.shell or program.role in {"supervisor", "wrapper"}))
