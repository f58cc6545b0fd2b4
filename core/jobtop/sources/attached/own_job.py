"""Removes other jobs' data from an attached tree's samples, since its recording gets shared."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from jobtop.cgroup_paths import lineage, with_ancestors
from jobtop.sample.gpu import GpuReading
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import CgroupSample, OomKill, Sample


class OwnJob:
    def __init__(self) -> None:
        self._before: CgroupSample | None = None
        self._known: dict[int, ProcessSample] = {}
        self._cgroups: set[str] = set()  # the cgroups in which the tree has run
        self._first = True

    def begin(self, cgroup: CgroupSample) -> None:
        """Record the state of the tree's cgroup from before the tree was started there."""
        self._before = cgroup
        self._cgroups.add(cgroup.path)

    def only(self, sample: Sample, outside: Collection[int]) -> Sample:
        """The sample without other jobs' data. `outside` are the pids that are known not to be the tree's."""
        self._follow(sample)
        paths = with_ancestors(self._cgroups)
        shared = frozenset(_nearest(path, paths) for path in sample.outside_cgroups) - {""}
        kills = tuple(self._kills(sample, outside, shared))
        self._first = False
        if alive := self._cgroups & {cgroup.path for cgroup in sample.cgroups}:
            self._cgroups = alive
        elif sample.changed:
            self._cgroups = {
                p.launch.cgroup for p in self._known.values() if p.launch.cgroup
            } or self._cgroups
        return replace(
            sample, outside_cgroups=shared, gpus=_own_use(sample.gpus, self._known), oom_kills=kills
        )

    def _follow(self, sample: Sample) -> None:
        for pid in sample.ended:
            self._known.pop(pid, None)
        self._known.update({process.pid: process for process in sample.changed})
        self._cgroups |= {process.launch.cgroup for process in sample.changed if process.launch.cgroup}

    def _kills(self, sample: Sample, outside: Collection[int], shared: Collection[str]) -> Iterator[OomKill]:
        own = {*self._known, *sample.ended} if sample.oom_kills else set()  # a victim is logged as it dies
        here = [k for k in sample.oom_kills if k.cgroup in self._cgroups or (not k.cgroup and k.pid in own)]
        for kill in self._since_start(here, sample) if self._first else here:
            if kill.pid in outside and kill.pid not in own:
                yield OomKill(kill.clock, None, "", cgroup=kill.cgroup, foreign=True)
            elif kill.pid in own or kill.cgroup not in shared:
                yield kill
            else:  # it was in no sample, so it may have been the tree's or a neighbour's
                yield OomKill(kill.clock, None, "", cgroup=kill.cgroup, limit_cgroup=kill.limit_cgroup)

    def _since_start(self, kills: list[OomKill], first: Sample) -> list[OomKill]:
        """The OOM kills since the job started.

        The log dates past kills only roughly, so the counter decides.
        """
        past, before = [kill for kill in kills if kill.clock < first.clock], self._before
        now = next((c for c in first.cgroups if before and c.path == before.path), None)
        if before and now and before.oom_kills is not None and now.oom_kills is not None:
            past = past[::-1][: now.oom_kills - before.oom_kills][::-1]
        else:
            past = [kill for kill in past if first.attached and kill.clock >= first.attached.start_time]
        return past + [kill for kill in kills if kill.clock >= first.clock]


def _nearest(path: str, among: Collection[str]) -> str:
    """The nearest ancestor in `among`. The rest of another job's path would name its user and its id."""
    return next((above for above in lineage(path) if above in among), "")


def _own_use(reading: GpuReading, own: Mapping[int, ProcessSample]) -> GpuReading:
    """The reading without other jobs' processes.

    One with no pid stays: in a container it may be the tree's.
    """
    gpus = tuple(
        replace(gpu, processes=tuple(use for use in gpu.processes if use.pid is None or use.pid in own))
        if gpu.processes
        else gpu
        for gpu in reading.gpus
    )
    return reading if gpus == reading.gpus else replace(reading, gpus=gpus)
