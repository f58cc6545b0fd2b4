"""Keeps the few processes of some kind, so that a probe need not test every process again."""

from collections.abc import Callable

from jobtop.sample.process import ProcessSample
from jobtop.sources.process.table import ProcessTable


class Selection:
    """The processes that pass a test of their name and launch. Call `update` after each refresh."""

    def __init__(self, passes: Callable[[ProcessSample], bool]) -> None:
        self._passes = passes
        self._pids: set[int] = set()

    def update(self, table: ProcessTable) -> None:
        self._pids.difference_update(table.ended, table.launched)
        self._pids.update(pid for pid in table.launched if self._passes(table.processes[pid]))

    def of(self, table: ProcessTable) -> list[ProcessSample]:
        return [table.processes[pid] for pid in sorted(self._pids)]
