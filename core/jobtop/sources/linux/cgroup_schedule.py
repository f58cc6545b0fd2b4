"""Chooses the cgroups to read at each tick, so that hundreds of idle ones cost little more than a few."""

from collections.abc import Iterable
from itertools import islice

from jobtop.cgroup_paths import with_ancestors

QUIET_SECONDS = 3  # between reads of a cgroup in which nothing ran; its figures lag by up to 2 s
LINGER_SECONDS = 30  # an emptied cgroup may yet tell why its last process died
FEW = 32  # more idle cgroups than this take turns; `Cgroups` checks their limits more often
QUIET_READS = 5  # a second, when they take turns
# A process that only woke used no CPU tick and kept its RSS. Many cgroups of those are read less often.
MAX_WOKEN, WOKEN_SECONDS = 8, 10


class Schedule:
    def __init__(self) -> None:
        self._used: set[str] = set()
        self._wanted: set[str] = set()  # those, and their ancestors
        self._emptied: dict[str, float] = {}
        self._read: dict[str, float] = {}  # when each was last read, the longest ago first
        self._again: dict[str, float] = {}  # when to read those in which something ran
        self._now: float | None = None

    def due(
        self, now: float, used: Iterable[str], active: Iterable[str], woken: Iterable[str]
    ) -> tuple[list[str], list[str]]:
        """The cgroups to read, and those to forget.

        `used` have processes. In `active` ones a process changed or ended, and in `woken` ones it only ran.
        """
        due = self._follow(now, set(used))
        woken = set(woken)
        busy = with_ancestors([*active, *(woken if len(woken) <= MAX_WOKEN else ())]) & self._read.keys()
        due |= busy | {path for path, when in self._again.items() if when <= now}
        self._again = {path: when for path, when in self._again.items() if when > now}
        self._again |= dict.fromkeys(busy, now + QUIET_SECONDS)
        for path in with_ancestors(woken) & self._read.keys():
            self._again.setdefault(path, now + WOKEN_SECONDS)
        elapsed, self._now = now - (now if self._now is None else self._now), now
        count = FEW if len(self._read) <= FEW else max(1, round(QUIET_READS * elapsed))
        due.update(path for path, read in islice(self._read.items(), count) if now - read >= QUIET_SECONDS)
        gone = [p for p, since in self._emptied.items() if now - since > LINGER_SECONDS and p not in busy]
        for path in gone:
            del self._emptied[path], self._read[path]
            self._again.pop(path, None)
        paths = sorted(due.difference(gone), reverse=True)  # a child before its parent, which includes it
        for path in paths:
            self._read.pop(path, None)
            self._read[path] = now
        return paths, gone

    def _follow(self, now: float, used: set[str]) -> set[str]:
        """Note the cgroups that have filled or emptied, and return those that have filled."""
        if used == self._used:
            return set()
        before, self._used, self._wanted = self._wanted, used, with_ancestors(used)
        self._emptied = {path: since for path, since in self._emptied.items() if path not in self._wanted}
        self._emptied |= dict.fromkeys(before - self._wanted, now)
        self._again |= dict.fromkeys(self._wanted ^ before if before else (), now + QUIET_SECONDS)
        return self._wanted - before
