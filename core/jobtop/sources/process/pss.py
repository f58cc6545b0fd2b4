"""Reads PSS within a time budget. A read walks all of a process's pages, and stalls it meanwhile."""

import dataclasses
import functools
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.background import Background
from jobtop.cgroup_paths import lineage
from jobtop.sample.process import Overlap, ProcessId, ProcessSample
from jobtop.sample.tick import CgroupSample, HostSample
from jobtop.sources.linux.procfs import PAGE, Procfs
from jobtop.units import GIB, MIB

TARGET_SHARE = 0.004  # of a process's time that reads may stall it for
LARGE = 64 * MIB  # smaller processes cannot move a job's total much, so they get what time is left
SECONDS_PER_GIB, SECONDS_PER_READ = 0.008, 0.0001  # a first guess; then each process's own cost is used
DRIFT_SHARE, DRIFT_FLOOR = 0.002, MIB // 2  # how far a figure may be off before it is read again
MIN_LAZY = 8 * MIB  # in a cgroup or on the host; less is the noise of their counters

_FIELDS = re.compile(rb"\n(Rss|Pss|Pss_Anon|Pss_Shmem|Pss_File|LazyFree):\s+(\d+)")


@dataclass
class _Queue:
    """A queue of processes that wait for a read, and the reading time that they share."""

    share: float  # seconds gained each second
    max_seconds: float
    min_seconds: float = 0.0  # saved up before any is spent, since each batch wakes a thread
    seconds: float = field(init=False)
    waiting: dict[int, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.seconds = self.max_seconds


class _Reading(NamedTuple):
    overlap: Overlap
    rss: int
    lazy: int
    heap: int  # its share, without what it has freed lazily
    cost: float


@dataclass(slots=True)
class _Read:
    process: ProcessSample  # as it was then
    clock: float
    cost: float
    last: _Reading | None = None  # the latest that has come back
    lazy_around: int = 0  # in its cgroup at that time, or else on the host


class Pss:
    def __init__(self, procfs: Procfs, attached: bool) -> None:
        self._procfs = procfs
        # An attached tree is the job that matters.
        self._large = _Queue(0.03, 0.3) if attached else _Queue(0.01, 0.3)
        self._small = _Queue(0.005, 0.1) if attached else _Queue(0.0003, 0.01, min_seconds=0.002)
        self._large_pids: set[int] = set()
        self._reads: dict[int, _Read] = {}
        self._background: Background[ProcessId, _Reading] = Background()
        self._now: float | None = None
        self._lazy: dict[str | None, int] = {None: 0}  # by cgroup; None stands for the host

    def grant(self, seconds: float) -> None:
        """Add reading time, for a command that samples once and then ends."""
        self._large.seconds += seconds
        self._small.seconds += seconds

    def look_for_lazy(
        self, host: HostSample, cgroups: Iterable[CgroupSample], ran: Iterable[ProcessSample]
    ) -> None:
        """Queue the processes that may have freed pages lazily or used them again, which only PSS shows."""
        self._lazy = {None: host.lazy, **{cgroup.path: cgroup.lazy for cgroup in cgroups}}
        if max(self._lazy.values()) < MIN_LAZY:
            return
        for process in ran:
            suspect = self._lazy_around(process) >= MIN_LAZY
            if suspect and process.pid in self._reads and process.rss - process.cache >= MIN_LAZY:
                self._queue(process.pid).waiting[process.pid] = None

    def with_reused(
        self, cgroups: tuple[CgroupSample, ...], processes: Mapping[int, ProcessSample]
    ) -> tuple[CgroupSample, ...]:
        """The cgroups, corrected for lazily freed pages that their processes have used again."""
        heaps = {cgroup.path: 0 for cgroup in cgroups if cgroup.lazy >= MIN_LAZY}
        for pid, read in self._reads.items() if heaps else ():
            process = processes[pid]
            for path in heaps.keys() & lineage(process.launch.cgroup or "/"):
                heaps[path] += min(read.last.heap if read.last else 0, process.rss - process.cache)
        return (
            tuple(_with_heap(cgroup, heaps.get(cgroup.path, 0)) for cgroup in cgroups) if heaps else cgroups
        )

    def refresh(
        self,
        now: float,
        processes: Mapping[int, ProcessSample],
        changed: Mapping[int, ProcessSample],
        ended: Mapping[int, ProcessSample],
        wait: float,
    ) -> list[ProcessSample]:
        """Reads the PSS that is due, and returns the processes that have a new figure."""
        self._notice(processes, changed, ended)
        for queue in (self._large, self._small):
            queue.seconds = max(
                queue.seconds,
                min(queue.max_seconds, queue.seconds + queue.share * (now - (self._now or now))),
            )
            self._submit(queue, now, processes)
        self._now = now
        updated = {p.pid: self._with_lazy(p) for p in changed.values() if p.lazy}
        for (pid, start_time), reading in self._background.results(wait).items():
            if (process := processes.get(pid)) and process.start_time == start_time:
                read = self._reads[pid]
                self._queue(pid).seconds += read.cost - reading.cost
                read.cost, read.last, read.lazy_around = reading.cost, reading, self._lazy_around(process)
                updated[pid] = self._with_lazy(replace(process, overlap=reading.overlap))
        return list(updated.values())

    def close(self) -> None:
        self._background.close()

    def _lazy_around(self, process: ProcessSample) -> int:
        return self._lazy.get(process.launch.cgroup, self._lazy[None])

    def _with_lazy(self, process: ProcessSample) -> ProcessSample:
        """The process with its lazily freed memory: as last read, adjusted by how its RSS has moved since."""
        read = self._reads[process.pid]
        if not read.last or not read.last.lazy:
            return replace(process, lazy=0)
        gained = min(process.rss - read.last.rss, max(0, self._lazy_around(process) - read.lazy_around))
        return replace(process, lazy=max(0, read.last.lazy + gained))

    def _queue(self, pid: int) -> _Queue:
        return self._large if pid in self._large_pids else self._small

    def _notice(
        self,
        processes: Mapping[int, ProcessSample],
        changed: Mapping[int, ProcessSample],
        ended: Mapping[int, ProcessSample],
    ) -> None:
        families = {pid for p in ended.values() if p.pid in self._large_pids for pid in (p.pid, p.ppid)}
        for pid in ended:
            self._large_pids.discard(pid)
            for table in (self._reads, self._large.waiting, self._small.waiting):
                table.pop(pid, None)
        for process in sorted(filter(self._is_stale, changed.values()), key=lambda p: -p.rss):
            if process.rss >= LARGE:
                self._large_pids.add(process.pid)
                self._small.waiting.pop(process.pid, None)
                families |= {process.pid, process.ppid}
            self._queue(process.pid).waiting[process.pid] = None
        # When one process copies or drops a page, its share passes to relatives that may never run.
        for pid in self._large_pids if families else ():
            if pid in families or processes[pid].ppid in families:
                self._large.waiting[pid] = None

    def _is_stale(self, process: ProcessSample) -> bool:
        """Whether a process needs a new read. Fresh heap is not shared, so a plain leak needs none."""
        if process.launch.executable is None or not process.rss:  # it denies access, or is a zombie
            return False
        read = self._reads.get(process.pid)
        if not read or process.stack != read.process.stack or process.lazy:
            return True
        then, grown = read.process, process.rss - read.process.rss
        mapped = abs(process.cache - then.cache) + abs(process.shared - then.shared)
        copied_or_freed = (process.faults - then.faults) * PAGE - grown
        at_stake = process.overlap.held if process.overlap else 0
        drift = mapped + max(0, min(at_stake, copied_or_freed))
        return drift > max(DRIFT_FLOOR, DRIFT_SHARE * process.rss)

    def _submit(self, queue: _Queue, now: float, processes: Mapping[int, ProcessSample]) -> None:
        if queue.seconds <= queue.min_seconds:
            return
        # Until its first read, a new worker counts all its parent's pages again.
        for pid in (
            sorted(queue.waiting, key=self._reads.__contains__) if queue is self._large else [*queue.waiting]
        ):
            process, read = processes[pid], self._reads.get(pid)
            if read and now - read.clock < read.cost / TARGET_SHARE:
                continue
            cost = read.cost if read else SECONDS_PER_READ + SECONDS_PER_GIB * process.rss / GIB
            del queue.waiting[pid]
            self._reads[pid] = (
                dataclasses.replace(read, process=process, clock=now) if read else _Read(process, now, cost)
            )
            self._background.submit(process.id, functools.partial(self._read, process))
            queue.seconds -= cost
            if queue.seconds <= 0:
                return

    def _read(self, process: ProcessSample) -> _Reading:
        started = time.thread_time()
        text = self._procfs.read(process.pid, "smaps_rollup")
        sizes = {name: int(kib) << 10 for name, kib in _FIELDS.findall(text)}
        if not sizes.get(b"Rss"):
            raise ProcessLookupError(process.pid)
        # Scaled, since the RSS in `stat` lags the true one by a batch of pages for each CPU.
        total = int((sizes[b"Rss"] - sizes[b"Pss"]) * min(1, process.rss / sizes[b"Rss"]))
        # Kernels before 5.3 do not split PSS by kind; there, take mapped files to be all its own.
        in_files = max(0, process.cache - sizes.get(b"Pss_File", process.cache))
        lazy = sizes.get(b"LazyFree", 0)
        heap = max(0, sizes.get(b"Pss_Anon", sizes[b"Pss"] - process.cache - process.shared) - lazy)
        overlap = Overlap(total, max(0, total - in_files))
        return _Reading(overlap, sizes[b"Rss"], lazy, heap, time.thread_time() - started)


def _with_heap(cgroup: CgroupSample, min_heap: int) -> CgroupSample:
    if cgroup.held is None or cgroup.heap is None or min_heap <= cgroup.heap:
        return cgroup
    reused = min(cgroup.lazy, min_heap - cgroup.heap)
    return replace(cgroup, held=cgroup.held + reused, heap=cgroup.heap + reused, lazy=cgroup.lazy - reused)
