"""Finds out, off the tick, whether `gc` would work on the few processes that it may be offered for."""

import functools
import time
from collections.abc import Iterable

from jobtop.background import Background
from jobtop.config import Config
from jobtop.sample.probes import GcCheck
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Snapshot

RECHECK_SECONDS = 30  # a job may be continued, or get or lose a hook
WAIT_SECONDS = 1


class GcChecks:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._reads: Background[ProcessId, bool] = Background()
        self._asked: dict[ProcessId, float] = {}
        self._known: dict[ProcessId, bool] = {}

    def follow(self, snapshot: Snapshot) -> None:
        """Check the processes that grow toward a limit."""
        if growing := {pid for limit in snapshot.limits if limit.forecast for pid in limit.growing}:
            self.ask(process.id for process in snapshot.processes if process.pid in growing)

    def ask(self, processes: Iterable[ProcessId]) -> None:
        now = time.monotonic()
        for process in processes:
            if process not in self._asked or now - self._asked[process] >= RECHECK_SECONDS:
                self._asked[process] = now
                self._reads.submit(process, functools.partial(self._works, process))
        self._known |= self._reads.results()

    def read(self, wait: bool) -> tuple[GcCheck, ...] | None:
        if not self._asked:
            return None
        oldest = time.monotonic() - 2 * RECHECK_SECONDS
        self._asked = {process: asked for process, asked in self._asked.items() if asked > oldest}
        known = self._known | self._reads.results(WAIT_SECONDS * wait)
        self._known = {process: works for process, works in known.items() if process in self._asked}
        return tuple(GcCheck(*pair) for pair in self._known.items())

    def close(self) -> None:
        self._reads.close()

    def _works(self, process: ProcessId) -> bool:
        from jobtop.actions.gc.planning import would_work

        return would_work(process, self._config)
