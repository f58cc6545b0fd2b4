"""Counts descriptors and tasks against their limits, off the tick.

What has run is counted every few seconds. Only a count that is rising, or an attached tree's, is read at each
tick, and only the few that matter go into a sample.
"""

import functools
from collections.abc import Collection

from jobtop.background import Background
from jobtop.sample.probes import Count
from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.counts.files import OpenFiles
from jobtop.sources.probes.counts.tasks import CgroupTasks, UserTasks
from jobtop.sources.process.table import ProcessTable

SCAN_SECONDS = 5
SCANNED_A_SECOND = 100  # processes; a machine on which more run is scanned less often
SMALL_TREE = 32  # processes that ran in a tick; an attached tree with more is scanned as a machine is
WAIT_SECONDS = 0.05


class Counts:
    def __init__(self, procfs: Procfs, attached: bool) -> None:
        self._attached = attached
        self._readers = (
            OpenFiles(procfs, attached),
            CgroupTasks(procfs, attached),
            UserTasks(procfs, attached),
        )
        self._reads: Background[None, tuple[tuple[Count, ...], bool]] = Background()
        self._counts: tuple[Count, ...] = ()
        self._rising = self._unanswered = False
        self._ran: set[int] = set()
        self._due = 0.0

    def read(self, now: float, table: ProcessTable, wait: float) -> tuple[Count, ...]:
        self._ran.update(table.ran, table.changed)
        scans = wait or now >= self._due or (self._attached and len(self._ran) <= SMALL_TREE)
        if not self._unanswered and (scans or self._rising):
            ran = None
            if scans:
                ran = list(filter(None, map(table.processes.get, self._ran)))
                self._due, self._ran = now + max(SCAN_SECONDS, len(ran) / SCANNED_A_SECOND), set()
            self._reads.submit(None, functools.partial(self._count, now, list(table.processes.values()), ran))
            self._unanswered = True
        if self._unanswered and (answer := self._reads.results(wait or WAIT_SECONDS)):
            (self._counts, self._rising), self._unanswered = answer[None], False
        return self._counts

    def close(self) -> None:
        self._reads.close()

    def _count(
        self, now: float, processes: Collection[ProcessSample], ran: Collection[ProcessSample] | None
    ) -> tuple[tuple[Count, ...], bool]:
        """The counts that matter, and whether any is rising. With `ran`, it looks for new ones too."""
        counts = tuple([count for reader in self._readers for count in reader.read(now, processes, ran)])
        return counts, any(reader.shortlist.rising(now) for reader in self._readers)
