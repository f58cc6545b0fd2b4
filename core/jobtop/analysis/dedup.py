"""Tells which findings are new."""

from collections.abc import Container, Hashable, Iterator
from typing import NamedTuple

from jobtop.snapshot import Finding, Snapshot
from jobtop.units import MINUTE

FORGET_SECONDS = 10 * MINUTE  # a finding that comes back sooner is the same one, flickering
# Their ids follow the first process or the job, which can change while the same processes are meant.
KNOWN_BY_PIDS = frozenset({"orphans", "idle-gpu"})


class Announcement(NamedTuple):
    """A finding that is new, or that has new subjects."""

    finding: Finding
    subjects: tuple[str, ...]  # only the new ones


class FindingDeduplicator:
    """Remembers the findings of one host, so that each is announced once."""

    def __init__(self) -> None:
        self._last_seen: dict[Hashable, float] = {}

    def of(self, snapshot: Snapshot) -> list[Finding]:
        return [item.finding for item in self.items(snapshot)]

    def items(self, snapshot: Snapshot) -> list[Announcement]:
        # A finding is forgotten only once it is seen to be absent, however far apart snapshots are.
        now, known = snapshot.clock, self._last_seen
        self._last_seen = {key: clock for key, clock in known.items() if now - clock < FORGET_SECONDS}
        if self._last_seen:  # a job that has been started again can die again
            for file in snapshot.metadata:
                if file.verdict == "live":
                    self._last_seen.pop(("stale-metadata", file.path), None)
        self._last_seen |= {key: now for finding in snapshot.findings for key in _keys(finding)}
        return [item for finding in snapshot.findings if (item := _if_new(finding, known))]


def _keys(finding: Finding) -> Iterator[Hashable]:
    if finding.subjects:
        yield from ((finding.kind, subject) for subject in finding.subjects)
    else:
        yield finding.id
        yield from ((finding.id, part) for part in (finding.job, *finding.pids))
        yield from _processes(finding)


def _processes(finding: Finding) -> list[Hashable]:
    pids = finding.pids if finding.kind in KNOWN_BY_PIDS else ()
    return [(finding.kind, finding.suspected, pid) for pid in pids]


def _if_new(finding: Finding, known: Container[Hashable]) -> Announcement | None:
    """The finding with its new subjects, or None if it is already known.

    A finding that gathers several subjects is new with each of them, whatever becomes of its id. Any other is
    new with its id, or when it has passed to another job, as when a second job fills the same GPU.
    """
    if finding.subjects:
        new = tuple(subject for subject in finding.subjects if (finding.kind, subject) not in known)
        return Announcement(finding, new) if new else None
    if any(process in known for process in _processes(finding)):
        return None
    same_culprit = not (finding.job and finding.pids) or any(
        (finding.id, part) in known for part in (finding.job, *finding.pids)
    )
    return None if finding.id in known and same_culprit else Announcement(finding, ())
