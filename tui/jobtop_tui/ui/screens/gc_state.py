"""The state that outlives the GC dialog: the marks on the charts, and the jobs that have auto-GC on."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from jobtop.feed import Feed
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Snapshot

if TYPE_CHECKING:
    from jobtop.actions.gc import GcOutcome
    from jobtop.automation.auto_gc import AutoGc

MAX_MARKS = 100  # for one process; more than a chart has columns for


class GcState:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.marks: defaultdict[ProcessId, list[float]] = defaultdict(list)  # by the snapshots' clock
        self.auto_gc: dict[str, AutoGc] = {}  # by job id
        self._clock = 0.0

    def offer(self, snapshot: Snapshot) -> None:
        """Forget what has ended, and pass the snapshot to each auto-GC. It never blocks."""
        self._clock = snapshot.clock
        for ended in {*self.marks} - {process.id for process in snapshot.processes} if self.marks else ():
            del self.marks[ended]
        for job, auto in list(self.auto_gc.items()):
            if any(each.id == job for each in snapshot.jobs):
                auto.offer(snapshot)
            else:
                del self.auto_gc[job]

    def mark(self, outcome: "GcOutcome") -> None:
        """Note the time of each finished collection. Any thread may call it."""
        for collection in outcome.collections:
            if collection.finished:
                self.marks[collection.process] = [*self.marks[collection.process], self._clock][-MAX_MARKS:]

    def toggle(self, job: str, percent: float, say: Callable[[str], None]) -> None:
        from jobtop.automation.auto_gc import AutoGc

        if not self.auto_gc.pop(job, None):
            self.auto_gc[job] = AutoGc(self.feed, percent, say, self.mark, job)
