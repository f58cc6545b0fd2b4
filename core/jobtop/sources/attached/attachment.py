"""Follows one process: what descends from it, and how it ends."""

import itertools
import os
from collections.abc import Collection, Mapping

from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Exit
from jobtop.sources.attached.helpers import is_marked
from jobtop.sources.attached.steps import Steps
from jobtop.sources.commands import running_pids
from jobtop.sources.linux.pidfd import exit_status, open_pidfd
from jobtop.sources.linux.procfs import Procfs


class Attachment:
    def __init__(self, procfs: Procfs, root: ProcessId, adopted: bool) -> None:
        """Attach to `root`.

        With `adopted`, jobtop is a subreaper, and its other children are the root's orphans. The tasks
        that the tree's sruns start on this node then belong to it too.
        """
        try:
            self._pidfd: int | None = open_pidfd(root.pid)
        except OSError:
            self._pidfd = None
        self._steps = Steps(procfs) if adopted else None
        found = procfs.current(root)
        if found and found.kernel:
            self.close()
            raise BadInputError(f"pid {root.pid} is a kernel thread, which has no memory to watch")
        self.root, self._procfs = root, procfs
        self.helpers: Collection[int] = ()
        self._adopter = os.getpid() if adopted else None
        self._sessions: set[int] = set()
        self._wait_status: int | None = None

    @property
    def undecided(self) -> set[int]:
        """The pids that `members` must be offered again."""
        return self._steps.undecided if self._steps else set()

    def members(
        self, new: Collection[ProcessSample], known: Mapping[int, ProcessSample]
    ) -> list[ProcessSample]:
        """The new processes that descend from the root."""
        # Only fork passes a session on, so one that a member leads holds nothing but its descendants.
        self._sessions |= {pid for pid, process in known.items() if process.session == pid}
        by_origin: dict[int, list[ProcessSample]] = {}
        for process in new:
            for origin in {process.ppid, process.session}:
                by_origin.setdefault(origin, []).append(process)
        found = {process.pid: process for process in new if self._belongs(process, known)}
        _add_descendants(found, by_origin)
        if self._steps:
            others = [
                process for process in new if process.pid not in found and process.ppid != self._adopter
            ]
            tasks = self._steps.tasks(others, itertools.chain(known.values(), found.values()))
            found |= {task.pid: task for task in tasks}
            _add_descendants(found, by_origin)
        # An empty session's id is free for any process to take.
        self._sessions &= {process.session for process in (*known.values(), *found.values())}
        return [process for process in found.values() if not self.is_helper(process)]

    def is_helper(self, process: ProcessSample) -> bool:
        """Whether it is jobtop's own, wherever it lies in the tree."""
        return process.id != self.root and is_marked(self._procfs, process.pid)

    def exited(self, wait_status: int) -> None:
        """Record the root's wait status, which only its parent is sure to get."""
        self._wait_status = wait_status

    def exit(self, known: Mapping[int, ProcessSample]) -> Exit | None:
        root = known.get(self.root.pid)
        if root and root.id == self.root:
            if root.state != "zombie":
                return None
            if self._wait_status is None:
                self._wait_status = root.wait_status
        elif self._wait_status is None and self._pidfd is not None:
            self._wait_status = exit_status(self._pidfd)
        return Exit(self.root, self._wait_status)

    def close(self) -> None:
        if self._steps:
            self._steps.close()
        if self._pidfd is not None:
            os.close(self._pidfd)
            self._pidfd = None

    def _belongs(self, process: ProcessSample, known: Mapping[int, ProcessSample]) -> bool:
        if process.ppid == self._adopter:
            # A command can start on another thread in the middle of a sample.
            return {process.pid, process.session}.isdisjoint({*self.helpers, *running_pids()})
        return process.id == self.root or process.ppid in known or process.session in self._sessions


def _add_descendants(found: dict[int, ProcessSample], by_origin: Mapping[int, list[ProcessSample]]) -> None:
    unvisited = list(found)
    while unvisited:
        for process in by_origin.get(unvisited.pop(), ()):
            if process.pid not in found:
                found[process.pid] = process
                unvisited.append(process.pid)
