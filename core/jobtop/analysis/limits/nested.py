"""Leaves one limit where nested cgroups repeat it, as Slurm's job and steps do, or a pod's container."""

from collections.abc import Mapping

from msgspec.structs import replace

from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.cgroup_paths import lineage
from jobtop.sample.tick import CgroupSample
from jobtop.snapshot import Limit


def without_repeats(limits: list[Limit], cgroups: Mapping[str, CgroupSample], one_job: bool) -> list[Limit]:
    """The cgroups' limits, without those that cannot be reached before one above them.

    A job's own limit is kept under one that it shares with others. With `one_job` no other job is in sight,
    and an equal limit above is the job's too: the rest of a Slurm job lies outside an attached step.
    """
    kept: dict[str, Limit] = {}
    named = {limit.job for limit in limits if limit.job and owner_of(limit.name)}
    for limit in sorted(limits, key=lambda limit: len(limit.name)):
        # What lies above a pod's or a job's own limit is the node's, even while it runs there alone.
        if limit.job in named and not owner_of(limit.name):
            limit = replace(limit, job=None)  # noqa: PLW2901
        inner = cgroups[limit.name]
        for above in filter(None, map(kept.get, lineage(limit.name)[1:])):
            outer = cgroups[above.name]
            is_same = limit.job in {None, above.job} or (one_job and outer.limit == inner.limit)
            if is_same and _binds_first(outer, inner):
                kept[above.name] = _merged(above, limit)
                break
        else:
            kept[limit.name] = limit
    return [kept[limit.name] for limit in limits if limit.name in kept]


def _binds_first(outer: CgroupSample, inner: CgroupSample) -> bool:
    pairs = (outer.limit, inner.limit), (outer.high, inner.high), (outer.swap_limit, inner.swap_limit)
    return all(own is None or (above is not None and above <= own) for above, own in pairs)


def _merged(outer: Limit, inner: Limit) -> Limit:
    # On v1 a kill counts only in the victim's own cgroup.
    kills = inner.oom_kills if (inner.oom_kills or 0) > (outer.oom_kills or 0) else outer.oom_kills
    return replace(
        outer, job=outer.job or inner.job, oom_kills=kills, repeated_in=(*outer.repeated_in, inner.name)
    )
