"""Follows one process: what descends from it, and how it ends."""

import os
from collections.abc import Collection, Mapping

from jobtop.errors import BadInputError
from jobtop.sample import Exit, ProcessId, ProcessSample
from jobtop.sources.linux.pidfd import exit_status, open_pidfd
from jobtop.sources.linux.procfs import Procfs


class Attachment:
    def __init__(self, procfs: Procfs, root: ProcessId, adopted: bool) -> None:
        """Attach to `root`.

        With `adopted`, jobtop is a subreaper, and its other children are the root's orphans.
        """
        try:
            self._pidfd: int | None = open_pidfd(root.pid)
        except OSError:
            self._pidfd = None
        found = procfs.current(root)
        if found and found.kernel:
            self.close()
            raise BadInputError(f"pid {root.pid} is a kernel thread, which has no memory to watch")
        self.root = root
        self.helpers: Collection[int] = ()
        self._adopter = os.getpid() if adopted else None
        self._sessions: set[int] = set()
        self._wait_status: int | None = None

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
        unvisited = list(found)
        while unvisited:
            for process in by_origin.get(unvisited.pop(), ()):
                if process.pid not in found:
                    found[process.pid] = process
                    unvisited.append(process.pid)
        # An empty session's id is free for any process to take.
        self._sessions &= {process.session for process in (*known.values(), *found.values())}
        return list(found.values())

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
        if self._pidfd is not None:
            os.close(self._pidfd)
            self._pidfd = None

    def _belongs(self, process: ProcessSample, known: Mapping[int, ProcessSample]) -> bool:
        if process.ppid == self._adopter:
            return process.pid not in self.helpers and process.session not in self.helpers
        return process.id == self.root or process.ppid in known or process.session in self._sessions
