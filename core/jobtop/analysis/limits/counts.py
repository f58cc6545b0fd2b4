"""Forecasts the limits on open files and on tasks. They are kept apart from memory: they cause no OOM."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from jobtop.analysis.forecasting.forecaster import Forecaster
from jobtop.analysis.jobs.grouping import Grouping
from jobtop.analysis.limits.discover import BareLimit
from jobtop.analysis.limits.task_starts import TaskStarts
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.cgroup_paths import is_within
from jobtop.sample.probes import HIGH_COUNT, Count
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Forecast, Limit
from jobtop.units import MIB, MINUTE

SCALE = MIB  # the forecaster is made for bytes, where a rise of a few hundred is noise
REFUSED_SECONDS = MINUTE  # for which a cgroup counts as full after the kernel has refused it a task
REVIEW_SECONDS = 5  # between searches for the processes under a limit on tasks
MAIN_KIND_SHARE = 0.2  # of the newest descriptors
REACHED = Forecast(0.0, 0.0, 0.0)

Covers = Callable[[ProcessSample], bool]


@dataclass
class _Series:
    first: Count
    last: Count
    flat: tuple[float, int]  # the last time that it had no trend, and its count then
    forecaster: Forecaster | None = None  # made when the count first moves
    refused_at: float = -math.inf
    reviewed: float = -math.inf
    name: str = ""
    jobs: set[str] = field(default_factory=set)
    pids: list[int] = field(default_factory=list)  # that cause its rise, or else the one that has the most


class CountLimits:
    def __init__(self, tree: ProcessTree, grouping: Grouping) -> None:
        self._tree, self._grouping = tree, grouping
        self._series: dict[object, _Series] = {}
        self._starts = TaskStarts(tree)
        self.last: list[BareLimit] = []

    def update(self, sample: Sample, change: Change, history_only: bool) -> tuple[Limit, ...]:
        """The limits that are high or rising, and an attached tree's fullest of each kind."""
        counts, before, self._series = sample.traces.counts or (), self._series, {}
        if any(not count.process for count in counts) and before:
            self._starts.follow(sample, change)
        found = []
        for count in filter(self._applies, counts):
            key = count.process or count.cgroup or count.uid
            series = before.get(key) or _Series(count, count, (sample.clock, count.used))
            self._series[key] = series
            _add(series, count, sample.clock)
            if not history_only:
                found.append(self._limit(series, sample.clock))
        found.sort(key=lambda bare: _share(bare.limit))
        fullest = {bare.limit.kind: bare for bare in found}.values() if sample.attached else ()
        self.last = [bare for bare in reversed(found) if _matters(bare.limit) or bare in fullest]
        return tuple(bare.limit for bare in self.last)

    def _applies(self, count: Count) -> bool:
        process = self._tree.processes.get(count.process.pid) if count.process else None
        return not count.process or bool(
            process and process.id == count.process and process.state != "zombie"
        )

    def _limit(self, series: _Series, clock: float) -> BareLimit:
        count, forecaster = series.last, series.forecaster
        forecast = forecaster.forecast(count.limit * SCALE) if forecaster else None
        growth = ((forecaster.growth() or 0) / SCALE or None) if forecaster else None
        if count.is_full or clock - series.refused_at < REFUSED_SECONDS:
            forecast = REACHED
        elif not growth:  # unlike memory, a count that rests just under its limit is not being held there
            forecast = None
        if not (growth or forecast) and (count.used <= series.flat[1] or clock - series.flat[0] > MINUTE):
            series.flat = clock, count.used
        limit = Limit("files", "", count.used, count.limit, forecast, growth, hard_limit=count.hard_limit)
        if not count.process:
            return self._tasks(series, replace(limit, kind="tasks"), clock)
        pid = count.process.pid
        limit = replace(
            limit,
            name=f"RLIMIT_NOFILE of {pid}",
            job=self._grouping.job_of[pid],
            growing=(pid,) if growth else (),
            holder=pid,
            piling_up=_main_kinds(count) if growth or forecast else None,
        )
        return BareLimit(limit, lambda process: process.pid == pid)

    def _tasks(self, series: _Series, limit: Limit, clock: float) -> BareLimit:
        count, processes, covers = series.last, self._tree.processes, _under(series.last)
        is_stale = not (series.jobs <= self._grouping.groups.keys() and processes.keys() >= {*series.pids})
        rising = limit.growth is not None
        if is_stale or clock - series.reviewed >= REVIEW_SECONDS or (rising and not series.pids):
            self._review(series, covers, rising)
            series.reviewed = clock
        holder = series.pids[0] if series.pids else None
        limit = replace(
            limit,
            name=series.name,
            job=next(iter(series.jobs)) if count.cgroup and len(series.jobs) == 1 else None,
            growing=tuple(series.pids) if rising else (),
            holder=holder,
            piling_up=self._starts.made_of(holder) if holder and (rising or limit.forecast) else None,
            refused=None if count.refused is None else max(0, count.refused - (series.first.refused or 0)),
        )
        return BareLimit(limit, covers)

    def _review(self, series: _Series, covers: Covers, rising: bool) -> None:
        count, members = series.last, list(filter(covers, self._tree.processes.values()))
        if not series.name:
            user = members[0].user if members else count.uid
            series.name = f"pids.max of {count.cgroup}" if count.cgroup else f"RLIMIT_NPROC of {user}"
        series.jobs = {self._grouping.job_of[p.pid] for p in members if p.pid not in self._grouping.outsiders}
        if rising:
            series.pids = self._starts.causes(covers, series.flat[0], count.used - series.flat[1])
        else:
            largest = max(members, key=self._starts.tasks_of, default=None) if count.is_full else None
            has_most = largest and self._starts.tasks_of(largest) > count.used / 2
            series.pids = [largest.pid] if largest and has_most else []


def _add(series: _Series, count: Count, clock: float) -> None:
    if (count.refused or 0) > (series.last.refused or 0):
        series.refused_at = clock
    if count.used != series.last.used:
        series.forecaster = series.forecaster or Forecaster()
    if series.forecaster:
        series.forecaster.add(clock, count.used * SCALE)
    series.last = count


def _under(count: Count) -> Covers:
    if path := count.cgroup:
        return lambda process: is_within(process.launch.pids_cgroup, path)
    return lambda process: process.uid == count.uid


def _share(limit: Limit) -> float:
    return (limit.used or 0) / max(limit.limit, 1)


def _matters(limit: Limit) -> bool:
    return bool(limit.forecast or limit.growth or limit.refused) or _share(limit) >= HIGH_COUNT


def _main_kinds(count: Count) -> str | None:
    total = sum(number for _, number in count.newest)
    return " and ".join(kind for kind, number in count.newest if number >= MAIN_KIND_SHARE * total) or None
