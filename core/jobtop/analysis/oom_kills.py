"""Collects the kernel's evidence of OOM kills: its counters and, where it can be read, its log."""

import itertools
from dataclasses import dataclass, field

from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.analysis.removed_cgroups import RemovedCgroups
from jobtop.analysis.tree import Change
from jobtop.cgroup_paths import is_within, lineage
from jobtop.sample.tick import OomKill, Sample
from jobtop.units import MINUTE

RECENT_SECONDS = 10 * MINUTE  # so that `check` does not fail for ever
SAME_KILL_SECONDS = 5  # a counter is read up to 3 s after the log
MAX_KILLS = 100


@dataclass
class Kill:
    """One OOM kill from the log, or several that a counter showed at once."""

    clock: float
    cgroup: str | None  # the victim's or one above it; None if unknown
    count: int = 1
    logged: OomKill | None = None
    deaths: int = 0  # seen in its cgroup since then, while the attached process lived on
    in_tree: bool = False  # only the attached tree is known to have run where it may have hit
    removed: bool = False  # only the host counted it, as its full cgroup was removed
    number: int = 0  # one more than that of the kill before
    counted: dict[str | None, int] = field(default_factory=dict)  # how much of it each counter has shown


class OomKills:
    """The recent OOM kills, each counted once however many sources show it."""

    def __init__(self) -> None:
        self.recent: list[Kill] = []
        self._counts: dict[str | None, int] = {}
        self._foreign: list[Kill] = []  # neighbours of the attached tree, which its cgroup counts too
        self._tree_cgroups: set[str] = set()  # the cgroups in which the attached tree has run
        self._removed = RemovedCgroups()
        self._numbers = itertools.count(1)

    def update(self, sample: Sample) -> None:
        paths = {cgroup.path for cgroup in sample.cgroups} if sample.oom_kills or sample.attached else set()
        if sample.attached:
            self._tree_cgroups |= {
                process.launch.cgroup for process in sample.changed if process.launch.cgroup
            }
        for logged in sample.oom_kills:
            # The log covers the whole host, and may hide a victim's cgroup behind its rate limit.
            ours = logged.cgroup in paths or logged.limit_cgroup in paths
            if self._tree_cgroups:
                ours = logged.cgroup in self._tree_cgroups
            if sample.complete or ours:
                kill = Kill(logged.clock, logged.cgroup, logged=logged, number=next(self._numbers))
                (self._foreign if logged.foreign else self.recent).append(kill)
        for cgroup in self._removed.killed_in(sample):
            self.recent.append(Kill(sample.clock, cgroup, removed=True, number=next(self._numbers)))
        for path, rise in self._rises(sample).items():
            if self._counts_for_tree(path) and (new := self._unexplained(path, rise, sample.clock)):
                self.recent.append(
                    Kill(sample.clock, path, new, number=next(self._numbers), counted={path: new})
                )
        for kill in self.recent:
            if kill.clock == sample.clock and kill.cgroup:
                kill.in_tree = self._is_trees_own(kill, kill.cgroup, sample)
        self.recent, self._foreign = (
            [kill for kill in kills if sample.clock - kill.clock < RECENT_SECONDS][-MAX_KILLS:]
            for kills in (self.recent, self._foreign)
        )
        if not self._tree_cgroups.isdisjoint(paths):
            self._tree_cgroups &= paths

    def count_deaths(self, sample: Sample, change: Change) -> None:
        if sample.exit or not self.recent:
            return
        zombies = (change.before[p.pid] for p in sample.changed if p.state == "zombie")
        dead = [p for p in (*change.ended.values(), *zombies) if p and p.state != "zombie"]
        for kill in self.recent:
            kill.deaths += sum(is_within(p.launch.cgroup, kill.cgroup or "/") for p in dead)

    def _is_trees_own(self, kill: Kill, cgroup: str, sample: Sample) -> bool:
        if not any(is_within(path, cgroup) for path in self._tree_cgroups):
            return False
        # Slurm's own small processes share a step's or a job's cgroup, and a login's neighbours do not count.
        owner = owner_of(cgroup)
        is_named = bool(kill.logged and kill.logged.name)
        return is_named or cgroup not in sample.outside_cgroups or bool(owner and owner.kind == "slurm")

    def _rises(self, sample: Sample) -> dict[str | None, int]:
        """The counters that rose, deepest first. None stands for the host's."""
        before = self._counts
        self._counts = {c.path: c.oom_kills for c in sample.cgroups if c.oom_kills is not None}
        if sample.complete and sample.host.oom_kills is not None:
            self._counts[None] = sample.host.oom_kills
        risen = [path for path, count in self._counts.items() if count and count > before.get(path, count)]
        risen.sort(key=lambda path: -len(path or ""))
        return {path: self._counts[path] - before[path] for path in risen}

    def _counts_for_tree(self, path: str | None) -> bool:
        """Whether this counter is the attached tree's.

        An ancestor counts other jobs' kills too, so it stands in only for a cgroup with no counter.
        """
        return not self._tree_cgroups or any(
            path == next((above for above in lineage(cgroup) if above in self._counts), None)
            for cgroup in self._tree_cgroups
        )

    def _unexplained(self, path: str | None, rise: int, clock: float) -> int:
        """The part of a counter's rise that no known kill explains.

        A kill explains each counter's rise only once.
        """
        for kill in (*self._foreign, *self.recent):
            inside = path is None or kill.cgroup is None or is_within(kill.cgroup, path)
            if inside and clock - kill.clock <= SAME_KILL_SECONDS:
                share = min(rise, kill.count - kill.counted.get(path, 0))
                kill.counted[path] = kill.counted.get(path, 0) + share
                rise -= share
        return rise
