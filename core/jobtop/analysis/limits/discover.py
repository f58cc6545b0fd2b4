"""Finds every limit that applies in a sample, and how much of each is used."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.analysis.gpus import GpuUse
from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.analysis.jobs.grouping import Grouping
from jobtop.analysis.jobs.totals import JobCgroups
from jobtop.analysis.limits.cgroup_changes import CgroupChanges
from jobtop.analysis.limits.nested import without_repeats
from jobtop.analysis.limits.shm import ShmLimits
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.cgroup_paths import is_within, lineage
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import CgroupSample, Sample
from jobtop.snapshot import Limit

MAX_RLIMITS = 32  # a login node gives every process one; the fullest are those that matter


class BareLimit(NamedTuple):
    """A limit before its forecast, and the processes that it applies to."""

    limit: Limit
    covers: Callable[[ProcessSample], bool]
    kills: bool = True


class Limits:
    """Lists the limits of each sample. Each kind of limit has one function, which `find` calls."""

    def __init__(
        self, tree: ProcessTree, grouping: Grouping, cgroups: JobCgroups, gpus: GpuUse, manual: int | None
    ) -> None:
        self._tree, self._grouping, self._cgroups, self._gpus = tree, grouping, cgroups, gpus
        self._manual = manual
        self._shm = ShmLimits(tree, grouping)
        self.last: list[BareLimit] = []
        self._changes = CgroupChanges()
        self.cgroups: Mapping[str, CgroupSample] = self._changes.by_path  # of the last sample
        self._of_cgroups: dict[str, BareLimit] = {}
        self._rlimited: set[int] = set()
        self._throttles: dict[str, tuple[int, float]] = {}  # by cgroup: the count, and when it last rose

    def find(self, sample: Sample, change: Change) -> list[BareLimit]:
        cgroups = self._update_cgroups(sample)
        self.last = [
            *_host_limits(sample),
            *(BareLimit(*found) for found in self._shm.find(sample, change)),
            *cgroups,
            *self._slurm_limits(cgroups),
            *self._address_space_limits(change),
            *self._gpu_limits(),
            *self._manual_limit(),
        ]
        return self.last

    def over_any(self, pids: list[int], counts: list[BareLimit]) -> set[str]:
        """The names of the limits that can end one of these processes, or one that starts beside them."""
        processes = [self._tree.processes[pid] for pid in pids]
        jobs = {self._grouping.job_of[pid] for pid in pids}
        return {
            limit.name
            for limit, covers, _ in (*self.last, *counts)
            if limit.kind in {"host", "gpu"}
            or limit.name == "/dev/shm"
            or (limit.job in jobs if limit.job else any(map(covers, processes)))
        }

    def _update_cgroups(self, sample: Sample) -> list[BareLimit]:
        """The cgroups' limits. While only usage changes, only the limits whose usage changed are rebuilt."""
        one_job = sample.attached is not None and len(self._grouping.groups) <= 1
        by_path, known = self._changes.by_path, self._of_cgroups
        changed = self._changes.in_usage(sample, (one_job, self._cgroups.sole_job))
        if changed is None:
            self._throttles = {path: seen for path, seen in self._throttles.items() if path in by_path}
            limits = without_repeats(list(self._cgroup_limits(sample, sample.cgroups)), by_path, one_job)
            self._of_cgroups = known = {
                limit.name: BareLimit(limit, _in_cgroup(limit.name), by_path[limit.name].limit is not None)
                for limit in limits
            }
        for limit in self._cgroup_limits(sample, [c for c in changed or () if c.path in known]):
            old, covers, kills = known[limit.name]
            merged = replace(limit, job=old.job, oom_kills=old.oom_kills, repeated_in=old.repeated_in)
            known[limit.name] = BareLimit(merged, covers, kills)
        return list(known.values())

    def _cgroup_limits(self, sample: Sample, cgroups: Iterable[CgroupSample]) -> Iterator[Limit]:
        by_path = self._changes.by_path
        for cgroup in cgroups:
            size = cgroup.high if cgroup.limit is None else cgroup.limit
            if size is None:
                continue
            above = filter(None, map(by_path.get, lineage(cgroup.path)))
            swap_left = [max(0, c.swap_limit - c.swap) for c in above if c.swap_limit is not None]
            swap = cgroup.swap + min([sample.host.swap_free, *swap_left]) if cgroup.limit else 0
            counts_swap = swap > 0
            if cgroup.limit and cgroup.combined_limit:
                swap = min(swap, max(0, cgroup.combined_limit - size))
            yield Limit(
                "cgroup",
                cgroup.path,
                used=None if cgroup.held is None else cgroup.held + (cgroup.swap if counts_swap else 0),
                limit=size + swap,
                job=self._cgroups.sole_job.get(cgroup.path),
                heap=cgroup.heap,
                shared=cgroup.shared,
                cache=cgroup.cache,
                swap=swap,
                high=cgroup.high,
                throttled=self._is_throttled(cgroup, sample.clock),
                stalled_percent=cgroup.stalled_percent,
                oom_kills=cgroup.oom_kills,
            )

    def _is_throttled(self, cgroup: CgroupSample, clock: float) -> bool:
        if cgroup.high is None or cgroup.throttles is None:
            return False
        count, rose = self._throttles.get(cgroup.path, (cgroup.throttles, -float("inf")))
        rose = clock if cgroup.throttles > count else rose
        self._throttles[cgroup.path] = cgroup.throttles, rose
        # Cache gives way at memory.high without delay. A throttled task sleeps for up to 2 s at a time.
        return clock - rose < 10 and (cgroup.held or 0) >= 0.9 * cgroup.high

    def _slurm_limits(self, cgroups: list[BareLimit]) -> Iterator[BareLimit]:
        """The Slurm allocations that no cgroup enforces.

        Without a cgroup, Slurm states the allocation as RLIMIT_RSS and holds summed RSS against it.
        """
        enforced = {bare.limit.job for bare in cgroups if bare.kills}
        for group in self._grouping.groups.values():
            if group.kind != "slurm" or group.id in enforced:
                continue
            members = [self._tree.processes[pid] for pid in group.pids]
            owners = {owner_of(process.launch.cgroup) for process in members} - {None}
            if any(bare.kills and owner_of(bare.limit.name) in owners for bare in cgroups):
                continue  # an attached tree shares its job's cgroup, which is then not its alone
            if size := max((process.rss_limit or 0 for process in members), default=0):
                used = sum(process.rss for process in members if process.rss_limit)
                yield BareLimit(Limit("slurm", group.id, used, size, job=group.id), _among(set(group.pids)))

    def _address_space_limits(self, change: Change) -> Iterator[BareLimit]:
        processes = self._tree.processes
        self._rlimited -= change.ended.keys() | change.before.keys()
        self._rlimited |= {
            pid for pid in change.before if processes[pid].launch.address_limit and processes[pid].rss
        }
        sizes = {pid: processes[pid].launch.address_limit or 1 for pid in self._rlimited}
        for pid in heapq.nlargest(MAX_RLIMITS, sizes, key=lambda pid: processes[pid].virtual / sizes[pid]):
            limit = Limit("rlimit", f"RLIMIT_AS of {pid}", processes[pid].virtual, sizes[pid], growing=(pid,))
            yield BareLimit(limit, _among({pid}))

    def _gpu_limits(self) -> Iterator[BareLimit]:
        for gpu in self._gpus.gpus:
            if gpu.total and not gpu.unified:
                jobs = {self._grouping.job_of[pid] for pid in gpu.pids if self._gpus.roles[pid] != "graphics"}
                job = jobs.pop() if len(jobs) == 1 and not gpu.unattributed else None
                yield BareLimit(Limit("gpu", gpu.label, gpu.used, gpu.total, job=job), _among(set(gpu.pids)))

    def _manual_limit(self) -> Iterator[BareLimit]:
        if self._manual:
            processes, jobs = self._tree.processes.values(), self._grouping.groups
            job = next(iter(jobs)) if len(jobs) == 1 else None
            used = sum([process.held for process in processes])
            yield BareLimit(Limit("manual", "--limit", used, self._manual, job=job), _everything)


def _host_limits(sample: Sample) -> Iterator[BareLimit]:
    host = sample.host
    if host.memory_total:
        available = None if host.memory_available is None else host.memory_available + host.swap_free
        size = host.memory_total + host.swap_total
        limit = Limit(
            "host",
            "RAM",
            used=None if available is None else size - available,
            limit=size,
            heap=host.heap,
            shared=host.shared,
            cache=host.cache,
            swap=host.swap_total,
            stalled_percent=host.stalled_percent,
            oom_kills=host.oom_kills,
        )
        yield BareLimit(limit, _everything)


def _everything(process: ProcessSample) -> bool:
    return True


def _in_cgroup(path: str) -> Callable[[ProcessSample], bool]:
    return lambda process: is_within(process.launch.cgroup, path)


def _among(pids: set[int]) -> Callable[[ProcessSample], bool]:
    return lambda process: process.pid in pids
