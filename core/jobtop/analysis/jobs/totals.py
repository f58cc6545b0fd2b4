"""Adds up each job's figures, counting a page that its processes share once."""

import functools
from collections.abc import Iterable
from typing import Literal

from jobtop.analysis.jobs.group import Group
from jobtop.analysis.jobs.grouping import Grouping
from jobtop.analysis.jobs.shown_ids import aliases_of
from jobtop.analysis.tree import ProcessTree
from jobtop.cgroup_paths import is_within, lineage
from jobtop.sample.tick import CgroupSample, Sample
from jobtop.snapshot import (
    Job,
    Limit,
    Process,
    gpu_memory_of,
    gpu_use_of,
    held_by,
    is_upper_bound,
)
from jobtop.units import format_size

UNREAD_SHARE = 0.02  # a total is still PSS while a few short-lived processes have not been read


class JobCgroups:
    """Tracks which cgroups hold one job and nothing else."""

    def __init__(self, tree: ProcessTree, grouping: Grouping) -> None:
        self._tree, self._grouping = tree, grouping
        self.sole_job: dict[str, str] = {}  # by cgroup; jobtop itself may be in there too
        self.measures: dict[str, str] = {}  # by job: the cgroup whose figure is the job's memory
        self._paths: dict[str, frozenset[str | None]] = {}
        self._outside: frozenset[str] = frozenset()

    def update(self, sample: Sample, changed_jobs: Iterable[str], moved: Iterable[int]) -> None:
        """Revisit the jobs that changed. `moved` are the pids that have joined a job or a cgroup."""
        stale, self._outside = sample.outside_cgroups != self._outside, sample.outside_cgroups
        entered = {self._tree.processes[pid].launch.cgroup for pid in moved}
        for job in changed_jobs:
            paths = self._paths.get(job, frozenset())
            if len(paths) == 1 and entered <= paths and job in self._grouping.groups:
                continue  # all of it is still in one cgroup
            before = self._paths.pop(job, None)
            if group := self._grouping.groups.get(job):
                members = map(self._tree.processes.__getitem__, group.pids.keys() - self._grouping.outsiders)
                self._paths[job] = frozenset([p.launch.cgroup for p in members if p.launch.cgroup or p.rss])
            stale |= before != self._paths.get(job)
        if stale:
            self._assign(sample.own_cgroup)

    def binds_whole_job(self, limit: Limit) -> bool:
        """Whether the limit covers all of its job.

        A cgroup that only one job uses may still hold just a part of it.
        """
        leaves = self._paths.get(limit.job or "", frozenset())
        if limit.kind == "cgroup":
            return _all_within(leaves, limit.name)
        return limit.kind in {"slurm", "manual"}

    def _assign(self, own_cgroup: str | None) -> None:
        owners: dict[str, str | None] = {path: None for leaf in self._outside for path in lineage(leaf)}
        for job, leaves in self._paths.items():
            for path in {path for leaf in leaves if leaf for path in lineage(leaf)}:
                owners[path] = job if owners.get(path, job) == job else None
        self.sole_job = {path: job for path, job in owners.items() if job}
        self.measures = {}
        for path, job in sorted(self.sole_job.items(), key=lambda item: len(item[0])):
            # jobtop's own cgroup may also hold processes from outside its pid namespace.
            if not is_within(own_cgroup, path) and all(is_within(leaf, path) for leaf in self._paths[job]):
                self.measures[job] = path


@functools.lru_cache(maxsize=4096)
def _all_within(leaves: frozenset[str | None], ancestor: str) -> bool:
    return all(is_within(leaf, ancestor) for leaf in leaves if leaf)


class Sums:
    """The figures of one job's processes, kept as they change, so that a large job is not added up again."""

    __slots__ = ("count", "held", "notable", "pss", "rated", "read", "unread", "written")

    def __init__(self) -> None:
        self.count = self.held = self.pss = 0
        self.unread = 0  # the RSS of those with no PSS
        self.rated = self.read = self.written = 0  # how many have I/O rates, and their sums
        self.notable: dict[int, Process] = {}  # the few that run, grow or may use a GPU

    def add(self, process: Process) -> None:
        self._count(process, 1)
        is_rising = process.growth or process.oom_seconds is not None
        if process.cpu_percent != 0 or is_rising or process.gpu_memory != 0 or process.gpus != ():
            self.notable[process.pid] = process

    def remove(self, process: Process) -> None:
        self._count(process, -1)
        self.notable.pop(process.pid, None)

    def _count(self, process: Process, sign: int) -> None:
        self.count += sign
        self.held += sign * (process.held or 0)
        if process.pss is None:
            self.unread += sign * process.rss
        else:
            self.pss += sign * process.pss
        if process.read_rate is not None:
            self.rated += sign
            self.read += sign * process.read_rate
            self.written += sign * (process.write_rate or 0)


def total(group: Group, sums: Sums, cgroup: CgroupSample | None, limits: Iterable[tuple[Limit, bool]]) -> Job:
    """A job with its figures added up.

    `cgroup` holds this job alone. `limits` apply to it alone, each with whether it binds all of it.
    """
    notable = [process for _, process in sorted(sums.notable.items())]  # floats add up by their order
    memory = sums.unread + sums.pss
    cpu = [process.cpu_percent for process in notable]
    forecasts = [process.oom_seconds for process in notable if process.oom_seconds is not None]
    forecasts += [limit.forecast.seconds for limit, _ in limits if limit.forecast]
    summed: Literal["pss", "rss"] = "pss" if sums.unread <= UNREAD_SHARE * memory else "rss"
    measured = cgroup.held + cgroup.swap if cgroup and cgroup.held is not None else None
    gpus, gpu_percent = gpu_use_of(notable)
    lowest = min((limit for limit, whole in limits if whole), key=lambda limit: limit.limit, default=None)
    held = measured if lowest is None or lowest.used is None else lowest.used
    return Job(
        id=group.id,
        name=group.name,
        kind=group.kind,
        user=group.submitter or group.user,
        start_time=group.start_time,
        pids=tuple(group.pids),
        memory=memory if measured is None else measured,
        memory_source=summed if measured is None else "cgroup",
        limit=lowest.limit if lowest else None,
        held=sums.held if held is None else held,
        limit_counts_rss=lowest is not None and lowest.kind == "slurm",
        cpu_percent=None if sums.count == cpu.count(None) else round(float(sum(filter(None, cpu))), 1),
        gpu_memory=gpu_memory_of(notable),
        gpus=gpus,
        gpu_percent=gpu_percent,
        oom_seconds=min(forecasts, default=None),
        growth=sum(process.growth or 0 for process in notable) or None,
        folder=group.folder,
        namespace=group.container.namespace if group.container else None,
        aliases=aliases_of(group),
        # What an ended job has left is no running job, and Slurm soon cannot say whose it was.
        id_suspected=group.id_suspected and group.user_proven,
        given_gpus=group.given_gpus,
        read_rate=sums.read if sums.rated else None,
        write_rate=sums.written if sums.rated else None,
    )


def format_held(job: Job) -> str:
    return "up to " * is_upper_bound(job) + format_size(held_by(job))
