"""Measures the usage of the jobs on this machine."""

import math
import os
import statistics
from collections.abc import Sequence

from msgspec.structs import replace

from jobtop.analysis.jobs.lookup import job_among
from jobtop.cgroup_paths import is_within
from jobtop.errors import AmbiguousJobError, BadInputError
from jobtop.feed import MachineFeed
from jobtop.masking import mask_text
from jobtop.snapshot import Job, Limit, Process, Snapshot
from jobtop.usage import JobUsage, NodeUsage
from jobtop.usage.counters import Counters, JobCgroup, cgroup_of
from jobtop.usage.given import Schedulers

GPU_STEP_SECONDS = 1  # the driver's utilization covers at most this long


def measure(feed: MachineFeed, job: str | None, seconds: float) -> NodeUsage:
    """The usage of one job or of all. The feed must be this machine's. GPUs are sampled for `seconds`."""
    snapshots = [feed.settled(0)]
    if snapshots[0].gpus:
        for _ in range(math.ceil(seconds / GPU_STEP_SECONDS)):
            snapshots[-1] = replace(snapshots[-1], processes=())
            snapshots.append(feed.settled(GPU_STEP_SECONDS))
    last = snapshots[-1]
    try:
        jobs = _chosen(feed, last, job)
    except AmbiguousJobError:
        raise
    except BadInputError as error:
        return NodeUsage((), missing=str(error))
    counters = Counters()
    schedulers = Schedulers(counters.procfs, last.host)
    living = {process.pid: process for process in last.processes if process.state != "zombie"}
    members = {j.id: sorted(filter(None, map(living.get, j.pids)), key=lambda p: p.start_time) for j in jobs}
    paths = {each.id: counters.paths(members[each.id]) for each in jobs}
    limits = {each.id: _own_limit(last, each) for each in jobs}
    cgroups = {
        each.id: cgroup_of(each, paths[each.id], limit.name if (limit := limits[each.id]) else None)
        for each in jobs
    }
    counted = {path for c in cgroups.values() if c.made_for_job and (path := c.memory)}
    found = []
    for each in jobs:
        leaves = [path.get("memory", path.get("")) for path in paths[each.id]]
        # A task inside a pod, for one, is already in that pod's figures.
        is_nested = not cgroups[each.id].made_for_job and all(
            any(is_within(leaf, path) for path in counted) for leaf in leaves
        )
        if leaves and not is_nested:
            usage = _usage(each, members[each.id], cgroups[each.id], limits[each.id], counters, schedulers)
            usage = replace(usage, host=last.host, gpu_percent=_gpu_percent(snapshots, each, usage.gpus))
            found.append(replace(usage, waste=_waste(usage, last)))
    return NodeUsage(tuple(found), last.clock - snapshots[0].clock)


def _chosen(feed: MachineFeed, snapshot: Snapshot, given: str | None) -> list[Job]:
    jobs = [job for job in snapshot.jobs if job.kind != "system"]
    if given is None:
        own = next((process.job for process in snapshot.processes if process.pid == os.getpid()), None)
        return [job for job in jobs if job.id != own or job.kind != "tree" or job.limit]
    whole = f"slurm:{given.strip().removeprefix('slurm:')}"
    parts = [job for job in jobs if job.id.startswith((f"{whole}_", f"{whole}+"))]
    return parts or [job_among(snapshot.jobs, given, feed.caller)]


def _own_limit(snapshot: Snapshot, job: Job) -> Limit | None:
    own = (limit for limit in snapshot.limits if limit.job == job.id and limit.limit == job.limit)
    return next((limit for limit in own if limit.kind == "cgroup"), None)


def _usage(
    job: Job,
    members: Sequence[Process],
    cgroup: JobCgroup,
    limit: Limit | None,
    counters: Counters,
    schedulers: Schedulers,
) -> JobUsage:
    given = schedulers.given(job, members)
    cpu_seconds, cpu_source = counters.cpu_seconds(cgroup, members)
    age = counters.procfs.clock() - min(job.start_time, members[0].start_time)
    peak, peak_source = counters.peak(cgroup, members)
    cpuset = counters.cpu.cpus(cgroup.paths)
    bounds = counters.cpu.quota(cgroup.paths), cpuset if cpuset and cpuset < (os.cpu_count() or 0) else None
    # An allocation in which nothing runs has only Slurm's own process, which is root's.
    is_empty = given.user and all(process.user != given.user for process in members)
    return JobUsage(
        id=job.id,
        name=mask_text(given.name) if is_empty and given.name else job.name,
        user=given.user or job.user,
        host="",
        seconds=round(age, 1),
        cpus=given.cpus or min(filter(None, bounds), default=None),
        cpus_used=round(cpu_seconds / age, 3) if age > 0 else None,
        cpu_source=cpu_source,
        memory_limit=given.memory or (limit.limit - limit.swap if limit else job.limit),
        memory_peak=peak if peak_source == "cgroup" else max(peak, job.memory),
        peak_source=peak_source,
        memory=job.memory,
        gpus=given.gpus,
        gpu_percent=None,
    )


def _gpu_percent(snapshots: Sequence[Snapshot], job: Job, given: int | None) -> float | None:
    """The mean over the GPUs that a job has or uses, or None if it shares one or its use cannot be told."""
    means = []
    for snapshot in snapshots:
        if not (then := next((each for each in snapshot.jobs if each.id == job.id), None)):
            continue
        pids = set(then.pids)
        used = [gpu for gpu in snapshot.gpus if not pids.isdisjoint(gpu.pids)]
        if not (snapshot.gpus and (given or used)) or (then.gpu_memory is None and not used):
            return None
        if any(gpu.utilization is None or gpu.unattributed or not pids.issuperset(gpu.pids) for gpu in used):
            return None
        means.append(sum(gpu.utilization or 0 for gpu in used) / max(given or 0, len(used)))
    return round(statistics.fmean(means), 1)


def _waste(usage: JobUsage, snapshot: Snapshot) -> float:
    node = snapshot.node
    pairs = (
        (usage.unused_cpus, node.cpus),
        (usage.unused_memory, node.memory_total),
        (usage.unused_gpus, len(snapshot.gpus)),
    )
    return round(sum(unused / whole for unused, whole in pairs if unused and whole), 4)
