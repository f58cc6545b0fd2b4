"""Finds a cgroup or a host that keeps reading back what it had to evict a moment before."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from jobtop.analysis.findings.oom_soon.wording import holder, named
from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.cgroup_paths import is_within
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import CgroupSample, HostSample
from jobtop.snapshot import Finding, Limit
from jobtop.units import KIB, format_size

# Streaming a large data set refaults it in every epoch too, but leaves most of the limit to the cache.
SQUEEZED, TIGHT, FULL = 0.8, 0.9, 0.95  # shares of the limit that cannot be reclaimed
RELIEVED = 0.6  # under this share a finding goes at once
MIN_FAULTS = 10  # major faults a second; reading ahead of a stream causes next to none
MANY_FAULTS = 100  # swap and random reads come a page at a time, so they stall a job at few bytes a second
# Seconds in which it reads back as much as it has room to cache.
SLOW_TURNOVER, TURNOVER, FAST_TURNOVER = 30, 10, 1
MIN_REFAULTS = 256 * KIB  # a second; any disk gives less than this without delay
MIN_STALLED_PERCENT = 10
FAULT_SIZE = 16 * KIB  # what a major fault is taken to read where the kernel counts no refaults
WINDOW_SECONDS = 5  # over which rates are taken; a cgroup's counters can stand still for 2
CONFIRM_SECONDS = 3  # a brief spike evicts a program's code too, which is then read back once
HOLD_SECONDS = 20  # a job thrashes in some phases of each step, and that is one finding
SUFFERER_SHARE = 0.2  # of the most major faults that any process takes


class _Counters(NamedTuple):
    clock: float
    refaulted: int
    major_faults: int


class _Paging(NamedTuple):
    """How a nearly full limit pages."""

    held: int
    ceiling: int
    refaults: float  # bytes a second
    faults: float  # a second
    stalled_percent: float

    @property
    def is_thrashing(self) -> bool:
        if self.refaults < MIN_REFAULTS:
            return False
        share, turnover = self.held / self.ceiling, (self.ceiling - self.held) / self.refaults
        if share >= FULL and (turnover <= FAST_TURNOVER or self.faults >= MANY_FAULTS):
            return True
        is_fast = turnover <= (SLOW_TURNOVER if share >= TIGHT else TURNOVER)
        return self.faults >= MIN_FAULTS and (is_fast or self.stalled_percent >= MIN_STALLED_PERCENT)


class _Watch:
    """The recent counters of one nearly full limit, and the verdict on them."""

    def __init__(self) -> None:
        self._counters: deque[_Counters] = deque()
        self._since: float | None = None  # from when it has paged at every tick
        self.until = -math.inf  # to when the finding stands
        self.paging: _Paging | None = None  # at the last tick at which it thrashed
        self.faults: dict[ProcessId, int] = {}  # the major faults that each process took since it began

    def update(self, now: _Counters, held: int, ceiling: int, stalled: float, is_start: bool) -> None:
        counters = self._counters
        while len(counters) > 1 and now.clock - counters[1].clock >= WINDOW_SECONDS:
            counters.popleft()
        counters.append(now)
        if (seconds := now.clock - counters[0].clock) <= 0:
            return
        # Leaving out the busiest step keeps one burst from passing for a rate.
        steps = list(pairwise(counters))
        if len(steps) > 2:
            steps.remove(busiest := max(steps, key=lambda step: step[1].refaulted - step[0].refaulted))
            seconds -= busiest[1].clock - busiest[0].clock
        refaults = sum(after.refaulted - before.refaulted for before, after in steps) / seconds
        faults = sum(after.major_faults - before.major_faults for before, after in steps) / seconds
        paging = _Paging(held, ceiling, refaults, faults, stalled)
        if held < SQUEEZED * ceiling or not paging.is_thrashing:
            self._since = None
            return
        self.paging, self._since = paging, self._since or now.clock
        if now.clock - self._since >= CONFIRM_SECONDS or now.clock <= self.until:
            self.until = now.clock + HOLD_SECONDS
        elif is_start:  # a command that looks once has nothing else to go by
            self.until, self._since = now.clock, counters[0].clock


class Thrashing(Rule):
    kind = "thrashing"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._watches: dict[str, _Watch] = {}
        self._may_thrash = False

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now, before = context.sample.clock, self._watches
        self._watches, self._may_thrash = {}, False
        found: list[tuple[Limit, _Paging]] = []
        for limit, source, held, ceiling in _pageable(context):
            watch = before.get(limit.name)
            if held < (RELIEVED if watch and now <= watch.until else SQUEEZED) * ceiling:
                continue
            self._watches[limit.name] = watch = watch or _Watch()
            faults = source.major_faults or 0
            refaulted = faults * FAULT_SIZE if source.refaulted is None else source.refaulted
            is_start = context.watched <= CONFIRM_SECONDS + WINDOW_SECONDS / 2
            watch.update(
                _Counters(now, refaulted, faults), held, ceiling, source.stalled_percent or 0, is_start
            )
            if watch.paging and now <= watch.until:
                found.append((limit, watch.paging))
            else:
                watch.faults.clear()
                self._may_thrash |= refaulted > ceiling - held
        for limit, paging in found:
            # The counters of a cgroup, and the host's, include those of the cgroups below.
            inner = [p for other, p in found if other is not limit and _contains(limit, other.name)]
            if sum(each.refaults for each in inner) < paging.refaults / 2:
                yield self._finding(context, limit, paging)

    def lacks_history(self, context: RuleContext) -> bool:
        return self._may_thrash and context.watched < CONFIRM_SECONDS

    def _finding(self, context: RuleContext, limit: Limit, paging: _Paging) -> Finding:
        members = [p for p in context.tree.processes.values() if _contains(limit, p.launch.cgroup)]
        largest = max(members, key=lambda process: process.held, default=None)
        pids = self._sufferers(context, limit, members) or ((largest.pid,) if largest else ())
        share, size = f"{min(1, paging.held / paging.ceiling):.0%}", format_size(paging.ceiling)
        bound = "memory.high" if paging.ceiling == limit.high else "limit"
        state = (
            f"RAM ({size}) is {share} full"
            if limit.kind == "host"
            else f"{holder(context, limit)} is at {share} of its {size} {bound}"
        )
        evidence = [
            f"{format_size(paging.held)} cannot be reclaimed, which leaves "
            f"{format_size(max(0, paging.ceiling - paging.held))} for code and files.",
            f"It takes {paging.faults:.0f} major faults a second.",
        ]
        if paging.stalled_percent >= 1:
            evidence.append(f"All its work waited for memory {paging.stalled_percent:.0f}% of the time.")
        if largest:
            evidence.append(f"{named(context, largest.pid)} holds the most: {format_size(largest.held)}.")
        return Finding(
            self.kind,
            pids,
            f"{state} and thrashing: it reads back {format_size(paging.refaults)}/s of evicted pages",
            id=f"{self.kind}:{limit.name}",
            evidence=tuple(evidence),
            remedy="Free some memory, or restart the job with more. It may crawl on and never be killed.",
            job=limit.job,
        )

    def _sufferers(self, context: RuleContext, limit: Limit, members: list[ProcessSample]) -> tuple[int, ...]:
        """The pids that have taken the most major faults since the finding was raised, the worst first."""
        watch = self._watches[limit.name]
        taken = {}
        for process in members:
            before = context.change.before.get(process.pid) or process
            if faults := watch.faults.get(process.id, 0) + process.major_faults - before.major_faults:
                taken[process.id] = faults
        watch.faults = taken
        ranked = sorted(taken, key=lambda each: -taken[each])
        return tuple(each.pid for each in ranked if taken[each] >= SUFFERER_SHARE * taken[ranked[0]])


def _pageable(context: RuleContext) -> Iterator[tuple[Limit, HostSample | CgroupSample, int, int]]:
    """Each limit on resident memory, its counters, what it holds in RAM, and where reclaim starts."""
    host, cgroups = context.sample.host, context.cgroups
    for limit in context.limits:
        if limit.kind == "host" and host.memory_total and host.memory_available is not None:
            yield limit, host, host.memory_total - host.memory_available, host.memory_total
        elif limit.kind == "cgroup" and (cgroup := cgroups[limit.name]).held:
            yield limit, cgroup, cgroup.held, min(filter(None, (cgroup.limit, cgroup.high)), default=1)


def _contains(limit: Limit, cgroup: str | None) -> bool:
    return limit.kind == "host" or is_within(cgroup, limit.name)
