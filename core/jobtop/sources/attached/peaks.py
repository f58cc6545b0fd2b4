"""Follows the peak memory of an attached tree between samples, by the peaks that the kernel keeps.

The kernel's peaks are of RSS, or of all that a cgroup is charged. They count files too, so they give only a
lower and an upper bound.
"""

import heapq
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jobtop.cgroup_paths import is_within
from jobtop.sample.process import ProcessSample, footprint
from jobtop.sample.tick import CgroupSample, Peak, Sample
from jobtop.sources.linux.cgroups import Cgroups, Usage
from jobtop.sources.linux.procfs import PAGE, Procfs
from jobtop.units import MIB

NOISE = 4 * MIB  # the kernel's counters lag by a batch of pages for each CPU
MAX_OTHER_HEAP = 96 * MIB  # of heap beside the tree's in a cgroup of its own: jobtop, its helpers and a shell
MAX_GAPS = 64
YOUNG_SECONDS = 5

_HIGH = re.compile(rb"\nVmHWM:\s+(\d+)")
_STORAGE = re.compile(rb"\n(?:read|write)_bytes: (\d+)")


class Reaped(NamedTuple):
    """What the kernel tells the tree's parent about all of it that has been waited for."""

    largest: int  # the peak RSS of one process, or 0 if that may be the parent's own from before the exec
    io: int  # read from storage and written to it


class _Reading(NamedTuple):
    process: ProcessSample
    high: int  # VmHWM
    child_faults: int
    files: int  # the part of its RSS that can be reclaimed
    moved: int  # how far that had moved since the sample before
    io: int | None  # with that of the children that it has reaped


_Step = tuple[_Reading | None, _Reading]


class _Charge(NamedTuple):
    """A cgroup's usage at one sample."""

    path: str
    peak: int
    reclaimable: int
    io: int  # of the tree so far
    other_heap: int = 0  # beside the tree's


class _Gap(NamedTuple):
    """Memory that was touched between two samples by a process that was gone at the second."""

    reach: int  # `held` and all that was touched
    held: int  # by the tree at the first
    rss: int  # of that process at the first; 0 if it was never seen


def peak_rss(procfs: Procfs, pid: int) -> int:
    """A process's peak RSS since its last exec; 0 for a zombie."""
    high = _HIGH.search(procfs.status(pid))
    return int(high[1]) << 10 if high else 0


class Peaks:
    """Keeps a lower and an upper bound on an attached tree's peak memory."""

    def __init__(self, procfs: Procfs, cgroups: Cgroups) -> None:
        self._procfs, self._cgroups = procfs, cgroups
        self._readings: dict[int, _Reading] = {}
        self._gaps: list[_Gap] = []  # a heap of those that reach furthest
        self._held = self._sampled = self._lower = self._upper = 0
        self._highest = 0  # of every VmHWM that was read
        self._max_files = 0  # that the RSS of a process that has ended may have held
        self._uncredited = 0  # faults of the ended that their parents did not show yet
        self._charge: _Charge | None = None
        self._reaped: Reaped | None = None
        self._first = True

    def begin(self, cgroup: CgroupSample, usage: Usage) -> None:
        """Record the state of the tree's cgroup from before the tree was started there."""
        self._charge = _Charge(cgroup.path, usage.peak, usage.now - (cgroup.held or 0), io=0)

    def reaped(self, reaped: Reaped) -> None:
        self._reaped = reaped

    def read(self, sample: Sample, processes: Mapping[int, ProcessSample], ran: Iterable[int]) -> Peak:
        before, self._held = self._held, footprint(processes.values())
        self._sampled = max(self._sampled, self._held)
        gone = [self._readings.pop(pid) for pid in sample.ended if pid in self._readings]
        steps = list(
            self._read_steps(filter(None, map(processes.get, {*ran, *(p.pid for p in sample.changed)})))
        )
        self._follow_living(steps, before)
        if self._first:  # what an old process's children touched is spread over its whole life
            steps = [
                (last, now) for last, now in steps if sample.clock - now.process.start_time < YOUNG_SECONDS
            ]
        self._follow_ended(steps, gone, before)
        self._first = False
        cgroup = self._enclosing(sample, processes)
        usage = self._cgroups.usage(cgroup.path) if cgroup else None
        if cgroup and usage:
            self._follow_cgroup(sample, cgroup, usage)
        least, most = self._bounds()
        if usage and not sample.host.swap_total:  # a cgroup's peak leaves out swap
            least, most = min(least, usage.peak), min(most, usage.peak)
        least = max(least, self._sampled)
        return Peak(least, max(least, most))

    def _read_steps(self, processes: Iterable[ProcessSample]) -> Iterator[_Step]:
        for process in processes:
            last = self._readings.get(process.pid)
            try:
                child_faults = int(self._procfs.stat_fields(process.pid)[8])
                high = peak_rss(self._procfs, process.pid)
            except OSError:
                continue
            files = process.cache + process.lazy
            moved = abs(files - last.files) if last else 0
            self._readings[process.pid] = now = _Reading(
                process, high, child_faults, files, moved, self._io(process)
            )
            yield last, now

    def _io(self, process: ProcessSample) -> int | None:
        try:
            return sum(map(int, _STORAGE.findall(self._procfs.read(process.pid, "io"))))
        except OSError:  # a zombie's is closed to all but root
            return None

    def _follow_living(self, steps: Iterable[_Step], before: int) -> None:
        """Update the bounds from living processes.

        A VmHWM above both samples' RSS was reached between them.
        """
        together = 0
        for last, now in steps:
            self._highest, process = max(self._highest, now.high), now.process
            known = last.high if last and last.high <= now.high else 0  # exec starts it afresh
            if now.high <= max(known, process.rss) + NOISE:
                continue
            then = last or now
            heap = now.high - max(now.files, then.files)
            others = min(self._held - process.held, before - (last.process.held if last else 0))
            above = heap - (process.rss - now.files)
            # Mapped files that moved between the samples may have moved further in between.
            self._lower = max(self._lower, max(0, others) + process.held + above - now.moved)
            together += max(0, min(above, heap - (then.process.rss - then.files)))
        self._upper = max(self._upper, max(before, self._held) + together)

    def _follow_ended(self, steps: Sequence[_Step], gone: list[_Reading], before: int) -> None:
        """Estimate what ended processes touched.

        A parent is credited with the page faults of each child that it reaps.
        """
        credits = {
            now.process.pid: now.child_faults - (last.child_faults if last else 0) for last, now in steps
        }
        parents = {pid for pid, faults in credits.items() if faults * PAGE > NOISE}
        for seen in (
            [seen for seen in self._readings.values() if seen.process.ppid in parents] if parents else ()
        ):
            if not self._procfs.current(seen.process.id):  # reaped since the sample was taken
                gone.append(self._readings.pop(seen.process.pid))
        faults = sum(credits.values()) - sum(seen.process.faults + seen.child_faults for seen in gone)
        faults, self._uncredited = max(0, faults - self._uncredited), max(0, -faults)
        for last, now in steps:
            if not now.process.rss and (not last or last.process.rss):  # it has just become a zombie
                faults += now.process.faults - (last.process.faults if last else 0)
                gone += [last] if last else []
        # What was touched is put down to the largest that ended, or else to a child that no sample saw.
        largest = max(gone, key=lambda seen: seen.process.rss, default=None)
        rss = largest.process.rss if largest else 0
        if largest and rss:
            self._max_files = max(self._max_files, largest.files + largest.moved)
        if faults * PAGE > NOISE:
            held = before if rss else max(before, self._held)
            heapq.heappush(self._gaps, _Gap(held + faults * PAGE, held, rss))
            if len(self._gaps) > MAX_GAPS:
                heapq.heappop(self._gaps)

    def _bounds(self) -> tuple[int, int]:
        """The lower and upper bound, including what processes did after their last sample or outside any."""
        if not self._reaped:
            return self._lower, max([self._upper, *(gap.reach for gap in self._gaps if not gap.rss)])
        largest = self._reaped.largest
        unseen = largest - self._max_files if largest > self._highest + NOISE else 0
        # Where large children came and went unseen, nothing tells whether they ran in turn or together.
        reaches = (
            gap.reach if unseen and not gap.rss else min(gap.reach, gap.held + max(0, largest - gap.rss))
            for gap in self._gaps
        )
        return max(self._lower, unseen), max([self._upper, *reaches])

    def _enclosing(self, sample: Sample, processes: Mapping[int, ProcessSample]) -> CgroupSample | None:
        """The deepest cgroup that holds the whole tree, and has all along."""
        paths = {p.launch.cgroup for p in processes.values() if p.launch.cgroup}
        paths |= {self._charge.path} if self._charge else set()
        around = [c for c in sample.cgroups if paths and all(is_within(path, c.path) for path in paths)]
        return max(around, key=lambda cgroup: len(cgroup.path), default=None)

    def _follow_cgroup(self, sample: Sample, cgroup: CgroupSample, usage: Usage) -> None:
        """Raise the lower bound from the cgroup's peak, which also shows many brief processes, or a tmpfs."""
        ios = [seen.io for seen in self._readings.values()]
        if sample.exit and None in ios:  # its parent is about to be told
            return
        io = sum(filter(None, ios)) + (self._reaped.io if self._reaped else 0)
        other_heap = max(0, (cgroup.heap or 0) - self._held)
        last = self._charge
        now = _Charge(cgroup.path, usage.peak, usage.now - (cgroup.held or 0), io, other_heap)
        self._charge = now
        if not last or last.path != now.path or now.peak <= last.peak or cgroup.heap is None:
            return
        # A process that dies between the two reads is still in the tree's figure, and not in the cgroup's.
        other_heap = max(now.other_heap, last.other_heap)
        if other_heap > MAX_OTHER_HEAP or any(
            is_within(path, cgroup.path) for path in sample.outside_cgroups
        ):
            return
        if sample.exit and not (ios or self._reaped):  # nothing tells what it read and wrote at the end
            return
        # A file that was written and deleted meanwhile was page cache that neither sample shows.
        cache = max(now.reclaimable, last.reclaimable + max(0, now.io - last.io))
        if (size := now.peak - cache - other_heap) > self._sampled + 2 * NOISE:
            self._lower = max(self._lower, size)
