"""The limits of /dev/shm: jobtop's own, and those that containers and pods mount for themselves."""

from collections.abc import Callable, Iterator

from jobtop.analysis.jobs.grouping import Grouping
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Limit

Covers = Callable[[ProcessSample], bool]

SAME_GROWTH = 0.75  # of a cgroup's growth; the rest would take four times as long
BEGUN_SECONDS = 25  # of growth; a mount that holds more has had time for a forecast of its own


class ShmLimits:
    """Follows which processes use which mount."""

    def __init__(self, tree: ProcessTree, grouping: Grouping) -> None:
        self._tree, self._grouping = tree, grouping
        self._device_of: dict[int, int] = {}  # by pid, of those that do not use jobtop's
        self._users: dict[int, set[int]] = {}  # by device

    def find(self, sample: Sample, change: Change) -> Iterator[tuple[Limit, Covers]]:
        self._follow(sample, change)
        host, processes, jobs = sample.host, self._tree.processes, self._grouping.groups
        mounts = [mount for mount in sample.traces.shm_mounts or () if mount.device in self._users]
        all_elsewhere = mounts and sample.attached and len(self._device_of) == len(processes)
        if host.shm_total and not all_elsewhere:
            in_container = sample.attached and sample.contained and len(jobs) == 1
            job = next(iter(jobs)) if in_container else None
            limit = Limit("shm", "/dev/shm", host.shm_used, host.shm_total, job=job, shared=host.shm_used)
            yield limit, _on_device(None)
        for mount in mounts:
            pids = self._users[mount.device]
            owners = {self._grouping.job_of[pid] for pid in pids}
            oldest = min(pids, key=lambda pid: (processes[pid].start_time, pid))
            job = owners.pop() if len(owners) == 1 else None
            limit = Limit("shm", f"/dev/shm of {oldest}", mount.used, mount.total, job=job, shared=mount.used)
            yield limit, _on_device(mount.device)

    def _follow(self, sample: Sample, change: Change) -> None:
        for pid in change.ended:
            self._move(pid, None)
        for process in sample.changed:
            if process.launch.shm_device != self._device_of.get(process.pid):
                self._move(process.pid, process.launch.shm_device)

    def _move(self, pid: int, device: int | None) -> None:
        if (before := self._device_of.pop(pid, None)) is not None:
            self._users[before].remove(pid)
            if not self._users[before]:
                del self._users[before]
        if device is not None:
            self._device_of[pid] = device
            self._users.setdefault(device, set()).add(pid)


def _on_device(device: int | None) -> Covers:
    return lambda process: process.launch.shm_device == device


def fills_shm_first(limit: Limit, limits: list[Limit]) -> bool:
    """Whether what fills a job's cgroup is files in its /dev/shm, which will be full sooner."""
    if not (limit.kind == "cgroup" and limit.forecast and limit.growth):
        return False
    growth, earliest = limit.growth, limit.forecast.earliest

    def is_sooner(shm: Limit) -> bool:
        if shm.forecast:
            return (shm.growth or 0) >= SAME_GROWTH * growth and shm.forecast.seconds < earliest
        # An empty mount is seldom read, so its forecast comes a few seconds after its cgroup's.
        has_just_begun = SAME_GROWTH * (limit.shared or 0) <= (shm.used or 0) <= BEGUN_SECONDS * growth
        return has_just_begun and shm.limit - (shm.used or 0) < earliest * growth

    own = (shm for shm in limits if shm.kind == "shm" and shm.job and shm.job == limit.job)
    return (limit.shared_growth or 0) >= SAME_GROWTH * growth and any(map(is_sooner, own))
