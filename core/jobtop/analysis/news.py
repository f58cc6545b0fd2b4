"""Tells which findings are new."""

from jobtop.snapshot import Finding, Snapshot
from jobtop.units import MINUTE

FORGET_SECONDS = 10 * MINUTE  # a finding that comes back sooner is the same one, flickering


class News:
    """Of one host."""

    def __init__(self) -> None:
        self._last_seen: dict[str, float] = {}

    def of(self, snapshot: Snapshot) -> list[Finding]:
        # A finding is forgotten only once it is seen to be absent, however far apart snapshots are.
        now, known = snapshot.clock, self._last_seen
        self._last_seen = {key: clock for key, clock in known.items() if now - clock < FORGET_SECONDS}
        self._last_seen |= {finding.id: now for finding in snapshot.findings}
        return [finding for finding in snapshot.findings if finding.id not in known]
