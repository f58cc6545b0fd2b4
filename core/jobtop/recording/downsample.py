"""Sums up each window of samples as one, in which every job, cgroup and GPU is as it was at its peak."""

import heapq
import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.recording.format import FACTOR, LEVELS
from jobtop.sample.gpu import GpuSample
from jobtop.sample.process import ProcessSample, footprint
from jobtop.sample.tick import CgroupSample, HostSample, OomKill, Sample
from jobtop.snapshot import Job, Snapshot

MAX_KILLS = 100  # in one window
MAX_ENDED = 32  # jobs in one window, and cgroups; the rest are smaller, and only finer levels show them


class _Peak(NamedTuple):
    rank: tuple[bool, int]  # a measured figure outranks an upper bound
    job: Job | None
    processes: list[ProcessSample]


class _Window:
    def __init__(self, since: float) -> None:
        self._since = since
        self.count = 0
        self.jobs: dict[str, _Peak] = {}
        self._host: HostSample | None = None
        self._shm_used: int | None = None
        self._cgroups: dict[str, CgroupSample] = {}
        self._latest_cgroups: dict[str, CgroupSample] = {}  # with those that have been removed
        self._gpus: dict[str, GpuSample] = {}
        self._utilization: dict[str, list[int]] = {}
        self._kills: list[OomKill] = []

    def offer(self, job: str, peak: _Peak) -> None:
        if job not in self.jobs or peak.rank >= self.jobs[job].rank:
            self.jobs[job] = peak

    def add(self, sample: Sample) -> None:
        self.count += 1
        host = sample.host
        if not self._host or _free_memory(host) <= _free_memory(self._host):
            self._host = host
        if host.shm_used is not None:
            self._shm_used = max(host.shm_used, self._shm_used or 0)
        for cgroup in sample.cgroups:
            self._latest_cgroups[cgroup.path] = cgroup
            peak = self._cgroups.setdefault(cgroup.path, cgroup)
            if peak is not cgroup and (cgroup.held or 0) + cgroup.swap >= (peak.held or 0) + peak.swap:
                self._cgroups[cgroup.path] = cgroup
        for gpu in sample.gpus.gpus:
            if (gpu.used or 0) >= (self._gpus.setdefault(gpu.uuid, gpu).used or 0):
                self._gpus[gpu.uuid] = gpu
            if gpu.utilization is not None:
                self._utilization.setdefault(gpu.uuid, []).append(gpu.utilization)
        self._kills = [*self._kills, *sample.oom_kills][-MAX_KILLS:]

    def forget_ended(self, jobs: Collection[str], cgroups: Collection[str]) -> None:
        """Drop ended jobs and cgroups, except the largest and the cgroups that had an OOM kill."""
        ended = [job for job in self.jobs if job not in jobs]
        for job in heapq.nsmallest(len(ended) - MAX_ENDED, ended, key=lambda job: self.jobs[job].rank[1]):
            del self.jobs[job]
        removed = [path for path in self._cgroups if path not in cgroups]
        for path in heapq.nsmallest(len(removed) - MAX_ENDED, removed, key=self._importance):
            del self._cgroups[path], self._latest_cgroups[path]

    def _importance(self, path: str) -> tuple[bool, int]:
        return bool(self._latest_cgroups[path].oom_kills), self._cgroups[path].held or 0

    def summed_up(self, last: Sample, processes: Mapping[int, ProcessSample]) -> Sample:
        """One sample for the window, with every process. It has the latest counters, so rates stay true."""
        # One that changed jobs can miss the peaks of both, and must not seem to have ended.
        members = {pid: process for pid, process in processes.items() if process.start_time <= self._since}
        members |= {
            peak.pid: _process(peak, processes.get(peak.pid))
            for job in self.jobs.values()
            for peak in job.processes
        }
        host = last.host
        for now in self._latest_cgroups.values():
            if (peak := self._cgroups[now.path]) is not now:
                self._cgroups[now.path] = replace(
                    peak,
                    oom_kills=now.oom_kills,
                    throttles=now.throttles,
                    refaulted=now.refaulted,
                    major_faults=now.major_faults,
                )
        return replace(
            last,
            host=replace(
                self._host or host,
                cpu_busy=host.cpu_busy,
                cpu_total=host.cpu_total,
                oom_kills=host.oom_kills,
                refaulted=host.refaulted,
                major_faults=host.major_faults,
                shm_used=self._shm_used,
            ),
            changed=tuple(members.values()),
            ended=(),
            cgroups=tuple(self._cgroups.values()),
            gpus=replace(last.gpus, gpus=tuple(self._gpu(gpu) for gpu in last.gpus.gpus)),
            oom_kills=tuple(self._kills),
        )

    def _gpu(self, last: GpuSample) -> GpuSample:
        """A GPU at its peak memory, with its latest errors and its mean utilisation, rounded up."""
        seen, peak = self._utilization.get(last.uuid), self._gpus[last.uuid]
        return replace(
            peak,
            utilization=math.ceil(sum(seen) / len(seen)) if seen else None,
            ecc_corrected=last.ecc_corrected,
            ecc_uncorrected=last.ecc_uncorrected,
            xids=last.xids,
            lost=last.lost,
        )


class Downsampler:
    def __init__(self) -> None:
        self._windows: dict[int, _Window] = {}

    def add(
        self, sample: Sample, snapshot: Snapshot, processes: Mapping[int, ProcessSample]
    ) -> Iterator[tuple[int, Sample]]:
        """The levels whose window ends with this sample, each with the sample that stands for it."""
        if not self._windows:  # every level starts where the recording does
            self._windows = {level: _Window(sample.clock) for level in range(1, LEVELS)}
            yield from ((level, sample) for level in self._windows)
            return
        self._offer_jobs(self._windows[1], sample, snapshot, processes)
        jobs, cgroups = {"", *(job.id for job in snapshot.jobs)}, {cgroup.path for cgroup in sample.cgroups}
        for level, window in self._windows.items():
            window.add(sample)
            window.forget_ended(jobs, cgroups)
            if window.count < FACTOR:
                return
            sample = window.summed_up(sample, processes)
            self._windows[level] = _Window(sample.clock)
            if above := self._windows.get(level + 1):
                for job, peak in window.jobs.items():
                    above.offer(job, peak)
            yield level, sample

    @staticmethod
    def _offer_jobs(
        window: _Window, sample: Sample, snapshot: Snapshot, processes: Mapping[int, ProcessSample]
    ) -> None:
        if sample.attached:  # the tree peaks as one, whatever jobs it falls into
            window.offer("", _Peak((True, footprint(processes.values())), None, list(processes.values())))
            return
        for job in snapshot.jobs:
            peak = window.jobs.get(job.id)
            if not peak or peak.job is not job:
                rank = job.memory_source != "rss", job.memory
                window.offer(job.id, _Peak(rank, job, [processes[pid] for pid in job.pids]))


def _free_memory(host: HostSample) -> int:
    return (host.memory_available or 0) + host.swap_free


def _process(peak: ProcessSample, now: ProcessSample | None) -> ProcessSample:
    if now is None or now is peak or now.start_time != peak.start_time:
        return peak
    return replace(
        peak,
        cpu_seconds=now.cpu_seconds,
        faults=now.faults,
        major_faults=now.major_faults,
        read_bytes=now.read_bytes,
        written_bytes=now.written_bytes,
    )
