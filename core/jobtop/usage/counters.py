"""Reads the CPU time and the peak that the kernel keeps for a job."""

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.cgroup_paths import is_within, lineage
from jobtop.snapshot import Job, Process
from jobtop.sources.linux.cgroup_cpu import CgroupCpu
from jobtop.sources.linux.cgroups import Cgroups, paths_by_controller
from jobtop.sources.linux.procfs import TICKS, Procfs
from jobtop.usage import Source

_PEAK_RSS = re.compile(rb"VmHWM:\s+(\d+)")
_CPU_TIMES = slice(11, 15)  # in `stat`: its own, and that of the children that it has reaped


class JobCgroup(NamedTuple):
    """The cgroup that holds all of a job, in each hierarchy that has one."""

    paths: dict[str, str]
    made_for_job: bool  # so its counters began with the job

    @property
    def memory(self) -> str | None:
        return self.paths.get("memory", self.paths.get(""))


class Counters:
    def __init__(self, proc: str = "/proc") -> None:
        self.procfs, self.cpu, self._memory = Procfs(proc), CgroupCpu(proc), Cgroups(proc)

    def paths(self, members: Sequence[Process]) -> list[dict[str, str]]:
        """The cgroups of each of these processes that still exists."""
        found = []
        for process in members:
            with contextlib.suppress(OSError):
                found.append(paths_by_controller(self.procfs.read(process.pid, "cgroup")))
        return found

    def cpu_seconds(self, cgroup: JobCgroup, members: Sequence[Process]) -> tuple[float, Source]:
        if cgroup.made_for_job and (seconds := self.cpu.seconds(cgroup.paths)) is not None:
            return seconds, "cgroup"
        ticks = 0
        for process in members:
            with contextlib.suppress(OSError):
                ticks += sum(map(int, self.procfs.stat_fields(process.pid)[_CPU_TIMES]))
        return ticks / TICKS, "processes"

    def peak(self, cgroup: JobCgroup, members: Sequence[Process]) -> tuple[int, Source]:
        if cgroup.made_for_job and cgroup.memory and (usage := self._memory.usage(cgroup.memory)):
            return usage.peak, "cgroup"
        largest = 0  # the peaks of several processes need not have come together
        for process in members:
            with contextlib.suppress(OSError):
                if found := _PEAK_RSS.search(self.procfs.status(process.pid)):
                    largest = max(largest, int(found[1]) << 10)
        return largest, "processes"


def cgroup_of(job: Job, paths: Sequence[dict[str, str]], limited: str | None) -> JobCgroup:
    """A job's own cgroup: its scheduler's or runtime's, or else `limited`, which limits it alone."""
    roots: dict[str, set[str]] = {}
    for controller, leaf in {pair for each in paths for pair in each.items()}:
        # Nested jobs have different owners, and the innermost is this one.
        if (owner := owner_of(leaf)) and owner.kind == job.kind:
            roots.setdefault(controller, set()).add(next(p for p in _downward(leaf) if owner_of(p) == owner))
    if roots:
        return JobCgroup({name: min(found) for name, found in roots.items() if len(found) == 1}, True)
    if not (limited and paths):
        return JobCgroup({}, False)
    within = [name for name in paths[0] if all(is_within(each.get(name), limited) for each in paths)]
    # Any other may be older than the job, as a login's is.
    is_scope = limited.endswith(".scope") and "/session-" not in limited
    return JobCgroup(dict.fromkeys(within, limited), is_scope)


def _downward(path: str) -> list[str]:
    return sorted(lineage(path), key=len)
