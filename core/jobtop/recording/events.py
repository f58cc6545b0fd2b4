"""Makes a recording's notes: one for each new finding, and for each action by any jobtop of this user."""

import os
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from jobtop.actions import audit
from jobtop.analysis.dedup import FindingDeduplicator
from jobtop.recording.format import Note, NotedFinding
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot
from jobtop.units import MINUTE, format_duration

NAMED_TARGETS = 3
AUTO_GC_GAP = 10 * MINUTE  # a note for each of its collections would push the findings out of the file


class NewFindings:
    def __init__(self) -> None:
        self._deduplicator = FindingDeduplicator()

    def notes(self, snapshot: Snapshot) -> list[Note]:
        now, new = snapshot.clock, self._deduplicator.of(snapshot)
        if snapshot.ending:  # a job that has just ended is a zombie for a moment, which is no fault
            new = [finding for finding in new if finding.pids != (snapshot.ending.pid,)]
        return [
            Note("finding", snapshot.time, now, f.summary, NotedFinding(f.kind, f.id, f.job)) for f in new
        ]


class _Target(Struct):
    """An action's target: a pid and a start time for a kill, and a process for a collection."""

    pid: int = 0
    start_time: float = 0.0
    process: ProcessId | None = None


class _Plan(Struct):
    targets: tuple[_Target, ...] = ()
    automatic: bool = False


class _Entry(Struct):
    host: str
    uid: int
    action: str
    event: str
    plan: _Plan | None = None
    summary: str = ""


class NewActions:
    """Follows the audit log, since most actions are taken by another jobtop than the one that records."""

    def __init__(self) -> None:
        self._awaited: set[str] = set()
        self._next_auto_gc = 0.0
        try:
            self._path = str(audit.path())
        except RuntimeError:  # the user has no home
            self._path = os.devnull
        self._offset = self._size()

    def notes(self, sample: Sample, processes: Mapping[int, ProcessSample]) -> Iterator[Note]:
        """The new actions. `processes` are the previous sample's, so they include those that were ended."""
        for entry in self._entries():
            if entry.host == sample.host.name and (summary := self._summary(entry, sample, processes)):
                yield Note("action", sample.time, sample.clock, summary)

    def _summary(self, entry: _Entry, sample: Sample, processes: Mapping[int, ProcessSample]) -> str | None:
        if entry.event == "done" and entry.action in self._awaited:
            self._awaited.remove(entry.action)
            return f"{entry.action}: {entry.summary}"
        if entry.event != "started" or not entry.plan:
            return None
        if entry.plan.automatic and sample.clock < self._next_auto_gc:
            return None
        targets = (target.process or target for target in entry.plan.targets)
        known = ((processes.get(target.pid), target) for target in targets)
        # Two readers can put the boot, and so every start time, a second apart.
        names = [
            f"{p.name} {p.pid}" for p, target in known if p and abs(p.start_time - target.start_time) < 2
        ]
        # An outcome may tell of every target, so one job's recording takes only one that is all its own.
        if sample.attached and (not names or len(names) < len(entry.plan.targets)):
            self._awaited.discard(entry.action)
        else:
            self._awaited.add(entry.action)
        if sample.attached and not names:
            return None
        more = f" and {len(names) - NAMED_TARGETS} more" if len(names) > NAMED_TARGETS else ""
        whom = f" of {', '.join(names[:NAMED_TARGETS])}{more}" if names else ""
        if entry.plan.automatic:
            self._next_auto_gc = sample.clock + AUTO_GC_GAP
            return f"auto-GC started a gc{whom}; at most one is noted every {format_duration(AUTO_GC_GAP)}"
        return f"uid {entry.uid} started a jobtop {entry.action}{whom}"

    def _entries(self) -> Iterator[_Entry]:
        size = self._size()
        if size == self._offset:
            return
        if size < self._offset:  # it was rotated
            self._offset = 0
        try:
            with open(self._path, "rb") as log:
                log.seek(self._offset)
                lines = [line for line in log if line.endswith(b"\n")]
        except OSError:
            return
        self._offset += sum(map(len, lines))
        for line in lines:
            try:
                yield msgspec.json.decode(line, type=_Entry)
            except msgspec.DecodeError:
                continue

    def _size(self) -> int:
        try:
            return os.stat(self._path).st_size
        except OSError:
            return 0
