"""Makes up a starting sample for a job that ended or was OOM-killed before the first real one."""

from msgspec.structs import replace

from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import CgroupSample, Sample


def with_opening(first: Sample, before: CgroupSample) -> list[Sample]:
    """The first sample, preceded by one for the job's start if the job has already ended or lost a process.

    `before` is jobtop's own cgroup, read just before it started the job there.
    """
    root = next((process for process in first.changed if process.id == first.attached), None)
    now = next((cgroup for cgroup in first.cgroups if cgroup.path == before.path), before)
    if not root or root.start_time >= first.clock:
        return [first]
    if not root.launch.cgroup:  # a dying process shows no launch
        root = replace(root, launch=replace(root.launch, cgroup=before.path))
        first = replace(first, changed=tuple(root if p.pid == root.pid else p for p in first.changed))
    here = [kill for kill in first.oom_kills if kill.cgroup in {before.path, None}]
    # The log is read after the counter, so it may know of a kill that came in between.
    fresh = sum(kill.clock == first.clock and kill.cgroup is not None for kill in here)
    killed = max((now.oom_kills or 0) - (before.oom_kills or 0), fresh)
    if not (first.exit or killed):
        return [first]
    opening = replace(
        first,
        time=first.time - (first.clock - root.start_time),
        clock=root.start_time,
        changed=(
            ProcessSample(*root.id, root.ppid, root.name, "running", root.uid, root.user, launch=root.launch),
        ),
        cgroups=tuple(before if cgroup is now else cgroup for cgroup in first.cgroups),
        oom_kills=(),
        exit=None,
    )
    # The log dates past kills only roughly, but the counter shows how many came after the start.
    ours = here[-killed:] if killed > 0 else []
    kills = tuple(replace(kill, clock=first.clock) if kill in ours else kill for kill in first.oom_kills)
    return [opening, replace(first, oom_kills=kills)]
