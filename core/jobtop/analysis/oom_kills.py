"""Collects the kernel's evidence of OOM kills: its counters and, where it can be read, its log."""

from dataclasses import dataclass

from jobtop.analysis.tree import Change
from jobtop.cgroup_paths import is_within
from jobtop.sample import OomKill, Sample
from jobtop.units import MINUTE

RECENT_SECONDS = 10 * MINUTE  # so that `check` does not fail for ever
SAME_KILL_SECONDS = 5  # a counter is read up to 3 s after the log
MOST_KILLS = 100


@dataclass
class Kill:
    clock: float
    cgroup: str | None  # the victim's or one above it; None if unknown
    count: int = 1
    logged: OomKill | None = None
    deaths: int = 0  # seen in its cgroup since then, while the attached process lived on


class OomKills:
    def __init__(self) -> None:
        self.recent: list[Kill] = []
        self._counts: dict[str | None, int] = {}

    def update(self, sample: Sample) -> None:
        paths = {cgroup.path for cgroup in sample.cgroups}
        rises = self._rises(sample)
        for logged in sample.oom_kills:
            # The log covers the whole host, and may hide a victim's cgroup behind its rate limit.
            ours = logged.cgroup in paths or logged.limit_cgroup in paths
            if sample.complete or ours:
                self.recent.append(Kill(logged.clock, logged.cgroup, logged=logged))
        for path, rise in rises.items():
            if not any(self._is_same(kill, path, sample.clock) for kill in self.recent):
                self.recent.append(Kill(sample.clock, path, rise))
        self.recent = [kill for kill in self.recent if sample.clock - kill.clock < RECENT_SECONDS][
            -MOST_KILLS:
        ]

    def count_deaths(self, sample: Sample, change: Change) -> None:
        if sample.exit or not self.recent:
            return
        zombies = (change.before[p.pid] for p in sample.changed if p.state == "zombie")
        dead = [p for p in (*change.ended.values(), *zombies) if p and p.state != "zombie"]
        for kill in self.recent:
            kill.deaths += sum(is_within(p.launch.cgroup, kill.cgroup or "/") for p in dead)

    def _rises(self, sample: Sample) -> dict[str | None, int]:
        """The counters that rose, deepest first. None stands for the host's."""
        before = self._counts
        self._counts = {c.path: c.oom_kills for c in sample.cgroups if c.oom_kills is not None}
        if sample.complete and sample.host.oom_kills is not None:
            self._counts[None] = sample.host.oom_kills
        risen = [path for path, count in self._counts.items() if count > before.get(path, count)]
        risen.sort(key=lambda path: -len(path or ""))
        return {path: self._counts[path] - before[path] for path in risen}

    @staticmethod
    def _is_same(kill: Kill, path: str | None, clock: float) -> bool:
        """Whether a counter's rise is explained by a kill that is known already."""
        if kill.logged is None and kill.cgroup == path:
            return False
        inside = path is None or kill.cgroup is None or is_within(kill.cgroup, path)
        return inside and clock - kill.clock <= SAME_KILL_SECONDS
