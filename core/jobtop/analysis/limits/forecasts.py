"""Forecasts each limit, and names what drives it and whom the kernel would kill."""

import heapq
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.analysis.gpus import GpuUse
from jobtop.analysis.limits.cuda_cache import CudaCaches
from jobtop.analysis.limits.discover import BareLimit
from jobtop.analysis.limits.growth import Growth
from jobtop.analysis.limits.loading import Loading
from jobtop.analysis.limits.resting import LimitForecaster, RestingLimits
from jobtop.analysis.limits.shm import fills_shm_first
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.cgroup_paths import is_within, lineage
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Forecast, Limit

PEER_SHARE = 0.2  # of the fastest grower's rate; a slower process is a bystander
EXPLAINED_SHARE = 0.25  # of a limit's growth; if processes explain less, none of them is blamed
PREEMPTED_SHARE = 0.75  # of a limit's growth; what is left would take four times as long
UNENFORCED = {"manual", "slurm"}  # a job can pass these and live on
NEVER_KILLED = -1000  # oom_score_adj


class _Cause(NamedTuple):
    drivers: dict[int, float]  # the rate of each process, by pid
    loading: Loading


class LimitForecasts:
    """Keeps a forecaster for each limit, and the growth of each process."""

    def __init__(self, tree: ProcessTree, gpus: GpuUse) -> None:
        self._tree, self._gpus = tree, gpus
        self.held: Growth[int] = Growth()
        self.growth_changed: set[int] = set()  # the pids whose growth changed in the last update
        self.named_growth: dict[
            str, float
        ] = {}  # by limit: how fast the processes named as its cause add to it
        self.cuda = CudaCaches()
        self._mapped: Growth[int] = Growth()  # shared memory
        self._on_gpus: Growth[tuple[str, int]] = Growth()
        self._shared: Growth[str] = Growth()
        self._causes: dict[str, _Cause] = {}  # of the limits that rise or have a forecast
        self._forecasters: dict[str, LimitForecaster] = {}
        self._resting = RestingLimits()
        self._kills: dict[str, int | None] = {}

    def update(
        self, sample: Sample, change: Change, found: list[BareLimit], history_only: bool
    ) -> tuple[Limit, ...]:
        self._follow_processes(sample, change)
        self._follow_gpus(sample)
        self.cuda.update(sample, self._gpus.gpus, self._tree.processes)
        names = {bare.limit.name for bare in found}
        # A job that is killed and restarted in rhythm must not pass for a healthy sawtooth.
        kills, self._kills = self._kills, {c.limit.name: c.limit.oom_kills for c in found}
        awake = self._resting.awake(found, sample.clock, self._forecasters)
        for limit, _, _ in awake:
            if limit.kind == "cgroup" and kills.get(limit.name) != limit.oom_kills:
                self._forecasters.pop(limit.name, None)
        self._forecasters = {name: self._forecasters.get(name) or LimitForecaster() for name in names}
        self._shared.keep_only(names)
        self._causes = {name: cause for name, cause in self._causes.items() if name in names}
        for limit, _, _ in awake:
            if limit.shared is not None:
                self._shared.add(limit.name, sample.clock, limit.shared)
            if limit.used is not None:
                self._forecasters[limit.name].add(sample.clock, limit.used)
        if history_only:
            return tuple(bare.limit for bare in found)
        self.growth_changed, self.named_growth = self.held.refresh(sample.clock), {}
        for growth in self._mapped, self._on_gpus, self._shared:
            growth.refresh(sample.clock)
        limits = [self.cuda.revised(self._forecast(bare, sample)) for bare in awake]
        limits = [
            replace(limit, forecast=None, victim=None)
            if _is_preempted(limit, limits) or fills_shm_first(limit, limits)
            else limit
            for limit in limits
        ]
        return self._resting.merged(found, limits)

    def _follow_processes(self, sample: Sample, change: Change) -> None:
        for pid in (*change.ended, *(p.pid for p in sample.changed if p.state == "zombie")):
            self.held.forget(pid)
            self._mapped.forget(pid)
            for cause in self._causes.values():
                cause.drivers.pop(pid, None)
        for process in sample.changed:
            before = change.before[process.pid]
            if process.state == "zombie" or (before and _sizes(before) == _sizes(process)):
                continue
            self.held.add(process.pid, sample.clock, process.held)
            if process.shared or (before and before.shared):
                self._mapped.add(process.pid, sample.clock, process.shared)

    def _follow_gpus(self, sample: Sample) -> None:
        sizes = {
            (gpu.label, use.pid): use.memory
            for gpu, reading in zip(self._gpus.gpus, sample.gpus.gpus, strict=True)
            for use in reading.processes or ()
            if use.pid is not None and use.pid in self._tree.processes and use.memory is not None
        }
        self._on_gpus.keep_only(set(sizes))
        for key, size in sizes.items():
            self._on_gpus.add(key, sample.clock, size)

    def _forecast(self, bare: BareLimit, sample: Sample) -> Limit:
        limit, forecaster = bare.limit, self._forecasters[bare.limit.name]
        if limit.used is None:
            return replace(limit, growing=())
        forecast = forecaster.forecast(limit.limit) if bare.kills else None
        growth = forecaster.growth()
        if limit.kind in UNENFORCED and limit.used > limit.limit:
            forecast = Forecast(0.0, 0.0, 0.0)
            limit = replace(limit, forecast=forecast)
        last = self._causes.pop(limit.name, None)
        # A full GPU is normal: a framework's allocator keeps what it once took.
        if not (growth or (forecast and last and limit.kind != "gpu")):
            return replace(limit, growing=())
        drivers = dict.fromkeys(limit.growing, growth or 0) or _drivers(self._rates(bare), growth or math.inf)
        loading = last.loading if last else Loading()
        if forecast and last and not drivers:  # a pause does not clear those who filled it
            drivers = last.drivers
        self._causes[limit.name] = _Cause(drivers, loading)
        self.named_growth[limit.name] = sum(drivers.values())
        if forecast and loading.explains(limit, growth or 0, self._holders(bare, drivers), sample.clock):
            forecast = None
        by_kernel = forecast and limit.kind in {"host", "cgroup"}
        return replace(
            limit,
            forecast=forecast,
            growth=growth,
            growing=tuple(drivers),
            shared_growth=self._shared.rates.get(limit.name),
            victim=self._victim(bare, sample.complete) if by_kernel else None,
        )

    def _holders(self, bare: BareLimit, drivers: Collection[int]) -> list[tuple[ProcessSample, int]]:
        """Each driver and what it holds. A start-up can be too uneven to have any: then the largest."""
        processes, on_gpu = self._tree.processes, bare.limit.kind == "gpu"
        found = map(processes.__getitem__, drivers) if drivers else filter(bare.covers, processes.values())
        holders = [(p, (self._gpus.memory.get(p.pid) or 0) if on_gpu else p.held) for p in found]
        return holders if drivers else heapq.nlargest(1, holders, key=lambda holder: holder[1])

    def _rates(self, bare: BareLimit) -> dict[int, float]:
        """How fast each process under a limit adds to it."""
        limit, processes = bare.limit, self._tree.processes
        if limit.kind == "gpu":
            return {pid: rate for (label, pid), rate in self._on_gpus.rates.items() if label == limit.name}
        growth = self._mapped if limit.kind == "shm" else self.held
        rates = {pid: rate for pid, rate in growth.rates.items() if bare.covers(processes[pid])}
        if limit.kind == "host":
            unified = {gpu.label for gpu in self._gpus.gpus if gpu.unified}
            for (label, pid), rate in self._on_gpus.rates.items():
                if label in unified:
                    rates[pid] = rates.get(pid, 0) + rate
        return rates

    def _victim(self, bare: BareLimit, complete: bool) -> int | None:
        """The pid that the kernel would kill, or None if an unseen process might score higher."""
        limit = bare.limit

        def score(process: ProcessSample) -> float:
            return process.rss + process.swap + process.launch.oom_adjust * limit.limit / 1000

        members = list(filter(bare.covers, self._tree.processes.values()))
        victim = max((p for p in members if p.launch.oom_adjust != NEVER_KILLED), key=score, default=None)
        if not victim or complete:
            return victim.pid if victim else None
        unseen = (limit.heap or 0) - sum(process.held for process in members)
        return victim.pid if score(victim) > unseen else None


def _sizes(process: ProcessSample) -> tuple[object, ...]:
    return process.rss, process.swap, process.overlap, process.lazy


def _is_preempted(limit: Limit, limits: list[Limit]) -> bool:
    """Whether what fills the limit lies in cgroups whose own limits will end it first."""
    if not (limit.forecast and limit.growth and limit.kind in {"host", "cgroup"}):
        return False
    sooner = {
        other.name: other.growth or 0
        for other in limits
        if other.kind == "cgroup"
        and other.forecast
        and other.forecast.seconds < limit.forecast.earliest
        and (limit.kind == "host" or is_within(other.name, limit.name))
    }
    outermost = (rate for path, rate in sooner.items() if sooner.keys().isdisjoint(lineage(path)[1:]))
    return sum(outermost) >= PREEMPTED_SHARE * limit.growth


def _drivers(rates: Mapping[int, float], growth: float) -> dict[int, float]:
    """The pids that cause a limit's growth and their rates, the fastest first."""
    ranked = sorted(rates.items(), key=lambda item: -item[1])
    drivers = {pid: rate for pid, rate in ranked if rate >= PEER_SHARE * ranked[0][1]}
    return drivers if sum(drivers.values()) >= EXPLAINED_SHARE * growth else {}
