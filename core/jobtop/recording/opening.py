"""A job can be OOM-killed before jobtop has taken one sample, and a counter proves nothing by one reading."""

from msgspec.structs import replace

from jobtop.sample import CgroupSample, ProcessSample, Sample


def opening(first: Sample, before: CgroupSample) -> Sample | None:
    """The moment at which jobtop started the job, if the first sample came too late to stand for it.

    `before` is jobtop's own cgroup, read just before that.
    """
    root = next((process for process in first.changed if process.id == first.attached), None)
    now = next((cgroup for cgroup in first.cgroups if cgroup.path == before.path), before)
    if not root or root.start_time >= first.clock or not (first.exit or now.oom_kills != before.oom_kills):
        return None
    launch = replace(root.launch, cgroup=before.path)
    newborn = ProcessSample(*root.id, root.ppid, root.name, "running", root.uid, root.user, launch=launch)
    return replace(
        first,
        time=first.time - (first.clock - root.start_time),
        clock=root.start_time,
        changed=(newborn,),
        cgroups=tuple(before if cgroup is now else cgroup for cgroup in first.cgroups),
        oom_kills=(),
        exit=None,
    )
