"""Follows a job tick by tick, live or from a recording, and keeps in bounded memory what explains its end."""

import copy
from collections import deque
from dataclasses import dataclass, field
from signal import SIGKILL

from jobtop.analysis.history import History
from jobtop.analysis.limits.count_history import CountHistory
from jobtop.analysis.oom_kills import Kill, OomKills
from jobtop.cgroup_paths import is_within
from jobtop.postmortem.clients import Clients
from jobtop.postmortem.series import (
    NEAR_SHARE,
    LimitSeries,
    MemoryRise,
    ProcessSeries,
    known_rank,
    memory_rise,
    with_known_rank,
)
from jobtop.sample.process import ProcessSample, footprint
from jobtop.sample.tick import Sample
from jobtop.snapshot import Gpu, Job, Snapshot, held_by

MAX_KILLS, MAX_JOBS = 20, 200
DYING_SECONDS = 5  # a victim can take this long to be gone
_RAM_KINDS = ("host", "cgroup", "slurm", "manual")


@dataclass
class OomEvent:
    """An OOM kill, with things as they stood just before it."""

    kill: Kill
    limit: LimitSeries | None
    proven: bool  # whether it is certain that this limit was the one reached
    rise: MemoryRise | None
    ended: list[ProcessSample] = field(default_factory=list)  # under that cgroup, at about that moment
    within: float = 0.0  # how near that moment, in seconds; long where samples have been thinned
    shared: bool = False  # other processes than the attached tree's run in that cgroup

    @property
    def doubtful(self) -> bool:
        """Whether nothing shows that the victim was the attached tree's."""
        return self.shared and not self.ended and not (self.kill.logged and self.kill.logged.name)


@dataclass
class GpuSeries:
    """How busy one GPU has been."""

    gpu: Gpu
    in_use: bool = False  # by the processes in sight
    seconds: float = 0.0
    busy_seconds: float = 0.0


class JobTracker:
    """Collects the history of the attached job, or of the whole machine if none is attached."""

    def __init__(self, first: Sample, snapshot: Snapshot) -> None:
        self.first = self.last = first
        self.snapshot = snapshot
        self.end = first.clock  # when the job ended, or the latest sample if it has not
        self.root: ProcessSample | None = None
        self.largest: ProcessSample | None = None  # at the tree's peak
        self.memory = History()  # of the attached tree
        self.peak = 0
        self.upper_bound = False  # the peak counts some shared pages twice
        self.limits: dict[str, LimitSeries] = {}
        self.counts = CountHistory()  # of open files and tasks
        self.gpus: dict[str, GpuSeries] = {}
        self.jobs: dict[str, Job] = {}  # each at its peak
        self.kills: deque[OomEvent] = deque(maxlen=MAX_KILLS)
        self.processes: dict[int, ProcessSeries] = {}
        self.clients = Clients()
        self.host_kill: float | None = None  # when the host last counted an OOM kill, whoever's it was
        self.deadline: float | None = None  # the clock of the attached job's time limit, as last known
        self._at_exit: list[ProcessSeries] | None = None
        self._oom_kills = OomKills()
        self.add(first, snapshot)

    def add(self, sample: Sample, snapshot: Snapshot) -> None:
        if self._at_exit is None and sample.host.oom_kills != self.last.host.oom_kills:
            self.host_kill = sample.clock
        elapsed, self.last, self.snapshot = sample.clock - self.last.clock, sample, snapshot
        running = self._at_exit is None
        if running:
            self.end = sample.clock
            self._follow_limits(sample, snapshot)
            self.counts.add(snapshot)
            self._follow_gpus(snapshot, elapsed)
            if sample.exit:
                for series in self.limits.values():
                    series.job_ended(sample.clock)
                self._at_exit = list(map(copy.copy, self.processes.values()))
        self._follow_processes(sample, elapsed)
        if sample.attached and running:
            self.clients.update(sample, {pid: series.process for pid, series in self.processes.items()})
        if sample.attached and not sample.exit:
            self._follow_tree(sample, snapshot)
            if ends := [job.end_time for job in snapshot.jobs if job.end_time]:
                self.deadline = sample.clock + max(ends) - sample.time
        elif not sample.attached:
            self._follow_jobs(snapshot)

    def tightest(self) -> LimitSeries | None:
        """The RAM limit with the least free memory at the end; without a job, among those on the recorder."""
        all_series = [
            c for c in self.limits.values() if c.limit.kind in _RAM_KINDS and c.limit.used is not None
        ]
        if not self.first.attached:
            own = self.last.own_cgroup
            all_series = [c for c in all_series if c.limit.kind == "host" or is_within(own, c.limit.name)]
        return min(all_series, key=lambda each: each.headroom, default=None)

    def rise(self) -> MemoryRise | None:
        """The rise in memory up to the end."""
        limit = self.tightest()
        processes = self.processes.values() if self._at_exit is None else self._at_exit
        if limit and limit.limit.heap is not None and (limit.is_near or not self.first.attached):
            return memory_rise(limit.used, limit, processes, self.end)
        return memory_rise(self.memory, None, processes, self.end)

    def _follow_limits(self, sample: Sample, snapshot: Snapshot) -> None:
        """Record each limit and any new OOM kill.

        Evidence of a kill comes no later than the death, so the sample before shows the victim whole.
        """
        known = {id(kill): kill for kill in self._oom_kills.recent}
        self._oom_kills.update(sample)
        kills = [k for k in self._oom_kills.recent if id(k) not in known and k.clock > self.first.clock]
        kills = [kill for kill in kills if self._concerns(kill, snapshot)]
        for limit in snapshot.limits:
            if limit.name not in self.limits:
                self.limits[limit.name] = LimitSeries(limit, sample.clock)
            series = self.limits[limit.name]
            fell = (limit.used or 0) < (series.limit.used or 0)
            series.add(limit, sample.clock, running=not (fell and (kills or sample.exit)))
        for kill in kills:
            self.kills.append(event := self._event(kill, sample.clock))
            fatal = snapshot.ending is not None and snapshot.ending.cause == "oom-killed"
            event.shared = bool(sample.attached) and kill.cgroup in sample.outside_cgroups and not fatal
        if not sample.exit and len(self.limits) > len(snapshot.limits):
            self.limits = {limit.name: self.limits[limit.name] for limit in snapshot.limits}

    def _concerns(self, kill: Kill, snapshot: Snapshot) -> bool:
        if not self.first.attached or (snapshot.ending and snapshot.ending.cause == "oom-killed"):
            return True
        cgroups = {series.process.launch.cgroup for series in self.processes.values()}
        removed = cgroups - {cgroup.path for cgroup in self.last.cgroups}  # an ancestor counts for these
        return (
            kill.cgroup in cgroups
            or bool(kill.logged and kill.logged.pid in self.processes)
            or any(is_within(path, kill.cgroup) for path in removed if kill.cgroup and not kill.logged)
        )

    def _event(self, kill: Kill, clock: float) -> OomEvent:
        logged = kill.logged
        if logged and logged.cgroup:
            outer = (s for s in self.limits.values() if logged.limit_cgroup in s.limit.repeated_in)
            limit = self.limits.get(logged.limit_cgroup or "RAM") or next(outer, None)
            proven = limit is not None
        else:
            over = [series for series in self.limits.values() if _covers(series, kill.cgroup)]
            limit = min(over, key=lambda each: each.headroom - 2 * each.step, default=None)
            proven = limit is not None and limit.reach >= NEAR_SHARE
        if not limit:
            return OomEvent(kill, None, False, None)
        cgroup = limit.limit.name if limit.limit.kind == "cgroup" else None
        under = [
            c for c in self.processes.values() if not cgroup or is_within(c.process.launch.cgroup, cgroup)
        ]
        at_kill = limit.limit.limit if proven else (logged and logged.held) or 0
        rise = memory_rise(limit.used, limit, under, clock, at_kill)
        return OomEvent(kill, copy.copy(limit), proven, rise)

    def _follow_processes(self, sample: Sample, elapsed: float) -> None:
        lately = sample.clock - elapsed - DYING_SECONDS, sample.clock
        gone = [self.processes.pop(pid).at_peak(*lately) for pid in sample.ended if pid in self.processes]
        ranks = {p.pid: p.rank for p in self.snapshot.processes if p.rank is not None}
        for process in sample.changed:
            if process.pid not in self.processes:
                self.processes[process.pid] = ProcessSeries(process)
            elif process.state == "zombie" and process.wait_status in {None, SIGKILL}:
                gone.append(self.processes[process.pid].at_peak(*lately))
            self.processes[process.pid].add(with_known_rank(process, ranks.get(process.pid)), sample.clock)
        for pid, rank in ranks.items():  # Lightning's first rank becomes one by what its children show
            if (series := self.processes.get(pid)) and known_rank(series.process) != rank:
                series.process = with_known_rank(series.process, rank)
        if sample.exit and sample.exit.wait_status not in {None, SIGKILL}:
            gone = [process for process in gone if process.id != sample.exit.process]
        for event in self.kills:
            if sample.clock - event.kill.clock <= DYING_SECONDS + elapsed:
                cgroup, event.within = event.kill.cgroup, max(event.within, elapsed)
                event.ended += [
                    p
                    for p in gone
                    if p.state != "zombie" and (not cgroup or is_within(p.launch.cgroup, cgroup))
                ]

    def _follow_tree(self, sample: Sample, snapshot: Snapshot) -> None:
        if sample.attached and (root := self.processes.get(sample.attached.pid)):
            self.root = root.process
        processes = [series.process for series in self.processes.values()]
        measured = bool(snapshot.jobs) and all(job.memory_source == "cgroup" for job in snapshot.jobs)
        memory = sum(job.memory for job in snapshot.jobs) if measured else footprint(processes)
        if not memory and not any(p.lazy for p in processes):  # RSS is too coarse for a tiny process
            memory = sum(job.memory for job in snapshot.jobs)
        self.memory.add(sample.clock, memory)
        if memory > self.peak:
            self.peak, self.largest = memory, max(processes, key=lambda p: p.held, default=None)
            self.upper_bound = not measured and len(processes) > 1 and not any(p.overlap for p in processes)

    def _follow_jobs(self, snapshot: Snapshot) -> None:
        for job in snapshot.jobs:
            if held_by(job) > held_by(self.jobs.setdefault(job.id, job)):
                self.jobs[job.id] = job
        if len(self.jobs) > len(snapshot.jobs) + MAX_JOBS:
            self.jobs = {job.id: job for job in self.largest_jobs(MAX_JOBS // 2)}

    def largest_jobs(self, count: int) -> list[Job]:
        return sorted(self.jobs.values(), key=lambda job: -held_by(job))[:count]

    def _follow_gpus(self, snapshot: Snapshot, elapsed: float) -> None:
        for gpu in snapshot.gpus:
            series = self.gpus.setdefault(gpu.label, GpuSeries(gpu))
            series.in_use |= bool(gpu.pids or gpu.unattributed)
            if gpu.utilization is not None:
                series.seconds += elapsed
                series.busy_seconds += elapsed * gpu.utilization / 100


def _covers(series: LimitSeries, cgroup: str | None) -> bool:
    """Whether the kernel could have killed for this limit. A counter may be that of a victim's ancestor."""
    limit = series.limit
    if limit.kind != "cgroup":
        return limit.kind == "host"
    return cgroup is None or is_within(cgroup, limit.name) or is_within(limit.name, cgroup)
