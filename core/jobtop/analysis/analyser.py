"""Turns each sample into a snapshot. It rebuilds only the processes and jobs that changed."""

from collections import defaultdict

from msgspec.structs import replace

from jobtop.analysis.collectable import Collectable
from jobtop.analysis.ending import ending
from jobtop.analysis.findings import RULES
from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.gpu_oom import GpuOoms
from jobtop.analysis.gpus import GpuUse
from jobtop.analysis.jobs.grouping import Grouping
from jobtop.analysis.jobs.ranks import Ranks, listed_ranks
from jobtop.analysis.jobs.totals import JobCgroups, Sums, total
from jobtop.analysis.limits.counts import CountLimits
from jobtop.analysis.limits.deadlines import Deadlines
from jobtop.analysis.limits.discover import Limits
from jobtop.analysis.limits.forecasts import LimitForecasts
from jobtop.analysis.oom_kills import OomKills
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.config import Config
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import CgroupSample, HostSample, Sample
from jobtop.snapshot import Ending, Finding, Job, Limit, Node, Process, Snapshot
from jobtop.units import MIB

_JobInputs = dict[str, tuple[CgroupSample | None, list[tuple[Limit, bool]]]]


class Analyser:
    """Keeps the state between samples: the tree, the jobs, the forecasts and each rule's memory."""

    def __init__(self, config: Config, limit: int | None = None, user: str | None = None) -> None:
        self._config, self._user = config, user
        self._tree = tree = ProcessTree()
        self._grouping = grouping = Grouping(tree, config.findings.orphan_after)
        self._job_cgroups = JobCgroups(tree, grouping)
        self._ranks = Ranks(tree)
        self._collectable = Collectable()
        self._gpus = GpuUse()
        self._limits = Limits(tree, grouping, self._job_cgroups, self._gpus, limit)
        self._forecasts = LimitForecasts(tree, self._gpus)
        self._counts = CountLimits(tree, grouping)
        self._deadlines = Deadlines(tree)
        self._oom_kills = OomKills()
        self._gpu_ooms = GpuOoms()
        self._rules = [rule(config.findings) for rule in RULES]
        self._processes: dict[int, Process] = {}
        self._jobs: dict[str, Job] = {}
        self._sums: defaultdict[str, Sums] = defaultdict(Sums)  # by job
        self._cpu: dict[int, float] = {}  # percent, by pid, of the processes that used any in the last tick
        self._soonest: dict[int, tuple[float, str]] = {}
        self._job_inputs: _JobInputs = {}
        self._first_clock: float | None = None
        self._last: Sample | None = None
        self._root: ProcessSample | None = None
        self._ending: Ending | None = None

    def analyse(self, sample: Sample, history_only: bool = False) -> Snapshot:
        """The snapshot of the next sample.

        With `history_only`, the sample only builds up history, and gets no rates and no forecasts.
        """
        if self._first_clock is None:
            self._first_clock = sample.clock
        change = self._tree.update(sample)
        regrouped, changed_jobs = self._grouping.update(sample, change)
        self._update_cgroups(sample, change, regrouped, changed_jobs)
        unlisted = self._gpus.unlisted
        stale = regrouped | change.before.keys() | self._gpus.update(sample, self._tree.processes)
        stale |= self._ranks.update(change) | self._collectable.update(sample)
        limits = self._forecasts.update(sample, change, self._limits.find(sample, change), history_only)
        stale |= (
            self._forecasts.growth_changed | self._update_cpu(sample, change) | self._update_soonest(limits)
        )
        stale |= self._forecasts.cuda.changed
        if unlisted != self._gpus.unlisted or (self._last and self._last.clock == self._first_clock):
            stale = set(self._tree.processes)
        changed_jobs |= self._update_processes(stale, change)
        self._update_jobs(changed_jobs, limits)
        counts = self._counts.update(sample, change, history_only)
        self._deadlines.update(self._jobs, changed_jobs, self._processes, sample, limits + counts)
        self._oom_kills.update(sample)
        self._oom_kills.count_deaths(sample, change)
        self._gpu_ooms.update(sample, self._gpus.gpus, self._processes)
        self._update_ending(sample)
        snapshot = self._snapshot(sample, change, limits, counts, sample.clock - self._first_clock)
        self._last = sample
        return _only_user(snapshot, self._user, self._limits, self._counts) if self._user else snapshot

    @property
    def suspects(self) -> set[ProcessId]:
        """The processes that may be orphans, on which the next sample should have evidence."""
        return self._grouping.classifier.needs_evidence

    @property
    def needs_stacks(self) -> set[ProcessId]:
        """The processes that may hang, whose stacks the next samples should have."""
        return {process for rule in self._rules for process in rule.needs_stacks()}

    def limits_over(self, pid: int) -> tuple[str, ...]:
        """The names of the limits on a process in the last sample, the one with the least free first."""
        process = self._tree.processes.get(pid)
        limits = [limit for limit, covers, _ in self._limits.last if process and covers(process)]
        limits.sort(key=lambda limit: (limit.kind == "shm", limit.limit - (limit.used or 0)))
        limits += [bare.limit for bare in self._counts.last if process and bare.covers(process)]
        return tuple(limit.name for limit in limits)

    def _update_cgroups(self, sample: Sample, change: Change, regrouped: set[int], jobs: set[str]) -> None:
        now = self._tree.processes
        moved = [pid for pid, p in change.before.items() if p and p.launch.cgroup != now[pid].launch.cgroup]
        jobs = jobs | {self._grouping.job_of[pid] for pid in moved}
        self._job_cgroups.update(sample, jobs, [*regrouped, *moved])

    def _update_cpu(self, sample: Sample, change: Change) -> set[int]:
        """Work out each process's CPU use, and return the pids that were busy in the tick before."""
        was_busy, self._cpu = set(self._cpu), {}
        if not self._last or sample.clock <= self._last.clock:
            return was_busy
        elapsed = sample.clock - self._last.clock
        for process in sample.changed:
            before = change.before[process.pid]
            if seconds := process.cpu_seconds - (before.cpu_seconds if before else 0):
                # A process that was hidden until now has only its average to go by.
                span = elapsed if before else max(elapsed, sample.clock - process.start_time)
                self._cpu[process.pid] = round(100 * max(0, seconds) / span, 1)
        return was_busy

    def _update_soonest(self, limits: tuple[Limit, ...]) -> set[int]:
        before, self._soonest = self._soonest, {}
        for limit in limits:
            for pid in limit.growing:
                if limit.forecast:
                    this = limit.forecast.seconds, limit.name
                    self._soonest[pid] = min(this, self._soonest.get(pid, this))
        return before.keys() | self._soonest.keys()

    def _update_processes(self, stale: set[int], change: Change) -> set[str]:
        """Rebuild the stale processes, and return the jobs of those that changed."""
        for pid in change.ended:
            ended = self._processes.pop(pid)
            self._sums[ended.job].remove(ended)
        jobs = set()
        for source in filter(None, map(self._tree.processes.get, sorted(stale))):
            process = self._describe(source)
            if process != (before := self._processes.get(process.pid)):
                if before:
                    self._sums[before.job].remove(before)
                self._sums[process.job].add(process)
                self._processes[process.pid] = process
                jobs.add(process.job)
        return jobs

    def _describe(self, process: ProcessSample) -> Process:
        pid, gpus = process.pid, self._gpus
        oom_seconds, oom_limit = self._soonest.get(pid, (None, None))
        allocated, reserved = self._forecasts.cuda.sizes.get(pid, (None, None))
        return Process(
            pid=pid,
            start_time=process.start_time,
            ppid=process.ppid,
            name=process.name,
            command=process.launch.command,
            user=process.user,
            state=process.state,
            cpu_percent=self._cpu.get(pid, 0.0) if self._last else None,
            rss=process.rss,
            pss=process.pss,
            # The kernel's counters are too coarse for a tiny process, which would seem to hold nothing.
            held=process.held or min(process.pss or process.rss, MIB),
            gpu_memory=gpus.memory.get(pid, gpus.unlisted),
            job=self._grouping.job_of[pid],
            oom_seconds=oom_seconds,
            oom_limit=oom_limit,
            growth=self._forecasts.held.rates.get(pid),
            gpu_role=gpus.roles.get(pid),
            rank=self._ranks.numbers.get(pid),
            read_rate=process.read_rate if self._last else None,
            write_rate=process.write_rate if self._last else None,
            gpus=gpus.indexes.get(pid, None if gpus.unlisted is None else ()),
            gpu_percent=gpus.percent.get(pid, gpus.unlisted),
            gpu_allocated=allocated,
            gpu_reserved=reserved,
            can_collect=self._collectable.includes(process, self._grouping.programs[pid]),
        )

    def _update_jobs(self, changed: set[str], limits: tuple[Limit, ...]) -> None:
        cgroups = self._limits.cgroups
        inputs: _JobInputs = {
            job: (cgroups.get(path), []) for job, path in self._job_cgroups.measures.items()
        }
        for limit in limits:
            if limit.job:
                inputs.setdefault(limit.job, (None, []))[1].append(
                    (limit, self._job_cgroups.binds_whole_job(limit))
                )
        before, self._job_inputs = self._job_inputs, inputs
        changed |= {job for job in before.keys() | inputs.keys() if before.get(job) != inputs.get(job)}
        for job in sorted(changed):
            if group := self._grouping.groups.get(job):
                self._jobs[job] = total(group, self._sums[job], *inputs.get(job, (None, [])))
            else:
                self._jobs.pop(job, None)
                self._sums.pop(job, None)

    def _update_ending(self, sample: Sample) -> None:
        if sample.attached and not sample.exit:
            self._root = self._tree.processes.get(sample.attached.pid, self._root)
        elif sample.exit and (not self._last or sample.exit != self._last.exit):
            root = self._root or self._tree.processes.get(sample.exit.process.pid)
            elapsed = sample.clock - self._last.clock if self._last else 0
            self._ending = self._gpu_ooms.explain(
                ending(sample, root, self._oom_kills.recent, elapsed), sample
            )

    def _with_ranks(self, finding: Finding) -> Finding:
        numbers = self._ranks.numbers
        if ranks := [numbers[pid] for pid in finding.pids if pid in numbers]:
            return replace(finding, evidence=(*finding.evidence, f"This concerns {listed_ranks(ranks)}."))
        return finding

    def _snapshot(
        self,
        sample: Sample,
        change: Change,
        limits: tuple[Limit, ...],
        counts: tuple[Limit, ...],
        watched: float,
    ) -> Snapshot:
        context = RuleContext(
            sample=sample,
            change=change,
            tree=self._tree,
            grouping=self._grouping,
            processes=self._processes,
            jobs=self._jobs,
            cgroups=self._limits.cgroups,
            limits=limits,
            named_growth=self._forecasts.named_growth,
            gpus=self._gpus.gpus,
            oom_kills=self._oom_kills.recent,
            watched=watched,
            counts=counts,
        )
        findings = tuple(self._with_ranks(finding) for rule in self._rules for finding in rule.check(context))
        return Snapshot(
            time=sample.time,
            clock=sample.clock,
            host=sample.host.name,
            read_only=self._config.read_only,
            node=_node(sample.host, self._last.host if self._last else None),
            processes=tuple(self._processes.values()),
            jobs=tuple(self._jobs.values()),
            limits=limits + counts,
            gpus=context.gpus,
            findings=findings,
            unchecked=tuple(rule.kind for rule in self._rules if rule.lacks_history(context)),
            metadata=sample.metadata,
            ending=self._ending,
        )


def _node(host: HostSample, before: HostSample | None) -> Node:
    cpu_percent = memory_used = None
    if before and host.cpu_total and before.cpu_total and host.cpu_total > before.cpu_total:
        share = ((host.cpu_busy or 0) - (before.cpu_busy or 0)) / (host.cpu_total - before.cpu_total)
        cpu_percent = round(100 * min(1.0, max(0.0, share)), 1)
    if host.memory_total and host.memory_available is not None:
        memory_used = host.memory_total - host.memory_available
    return Node(
        cpus=host.cpus,
        cpu_percent=cpu_percent,
        memory_used=memory_used,
        memory_total=host.memory_total,
        swap_used=host.swap_total - host.swap_free,
        swap_total=host.swap_total,
    )


def _only_user(snapshot: Snapshot, user: str, limits: Limits, counts: CountLimits) -> Snapshot:
    """The snapshot narrowed to one user's processes, jobs and findings.

    GPUs and the limits over those processes stay, since others' use of them can end this user's jobs too.
    """
    processes = tuple([process for process in snapshot.processes if process.user == user])
    pids, jobs = {process.pid for process in processes}, {process.job for process in processes}
    over_them = limits.over_any(list(pids), counts.last)
    elsewhere = {limit.name for limit in snapshot.limits} - over_them

    def theirs(candidates: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(filter(pids.__contains__, candidates))

    def concerns_them(finding: Finding) -> bool:
        if finding.id.partition(":")[2].removeprefix("tasks:") in elsewhere:
            return False
        if finding.user:
            return finding.user == user
        return bool(theirs(finding.pids)) if finding.pids else finding.job is None or finding.job in jobs

    return replace(
        snapshot,
        processes=processes,
        limits=tuple(limit for limit in snapshot.limits if limit.name in over_them),
        jobs=tuple(replace(job, pids=theirs(job.pids)) for job in snapshot.jobs if job.id in jobs),
        findings=tuple(replace(f, pids=theirs(f.pids)) for f in snapshot.findings if concerns_them(f)),
    )
