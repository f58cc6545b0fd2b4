"""Bounded histories of what snapshots showed, for sparklines and charts."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping

from jobtop.process_changes import update_processes
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Gpu, Job, Limit, Process, Snapshot, held_by

MAX_POINTS = 384  # 6 KiB, and downsampling to half still leaves a chart a point for each column
UNKNOWN = -1.0


class History:
    """A value over time. It stores only changes, and downsamples the older ones, keeping peaks.

    One thread may add while others read.
    """

    __slots__ = ("_points",)

    def __init__(self) -> None:
        self._points = array("d")  # clock, value, clock, value...: each value holds until the next

    @property
    def start(self) -> float | None:
        return self._points[0] if self._points else None

    @property
    def last(self) -> float:
        """The latest value, or UNKNOWN."""
        return self._points[-1] if self._points else UNKNOWN

    def is_flat_since(self, clock: float) -> bool:
        points = self._points
        return bool(points) and points[-2] <= clock

    @property
    def points(self) -> list[float]:
        """The points as clock, value, clock, value..., to copy them to another machine."""
        return self._points.tolist()

    @points.setter
    def points(self, points: list[float]) -> None:
        self._points = array("d", points)

    def add(self, clock: float, value: float | None) -> bool:
        """Record a value, and return whether it changed."""
        points, known = self._points, UNKNOWN if value is None else value
        if points and points[-1] == known:
            return False
        points.fromlist([clock, known])  # in one step, since other threads read
        if len(points) > 2 * MAX_POINTS:
            self._points = _downsampled(points)
        return True

    def peaks(self, start: float, end: float, buckets: int) -> list[float | None]:
        """The highest value in each equal part of a span, or None where none is known."""
        points = self._points[:]
        if points and points[-2] <= start:
            return [None if points[-1] == UNKNOWN else points[-1]] * buckets
        clocks, values = points[::2], array("d", [UNKNOWN]) + points[1::2]  # unknown before the first point
        width = (end - start) / buckets
        edges = [start + bucket * width for bucket in range(buckets)]
        stops = [*[bisect_left(clocks, edge) for edge in edges[1:]], bisect_right(clocks, end)]
        peaks: list[float | None] = []
        for edge, stop in zip(edges, stops, strict=True):
            first = bisect_right(clocks, edge)
            peak = values[first] if stop <= first else max(values[first : stop + 1])
            peaks.append(None if peak == UNKNOWN else peak)
        return peaks


def _downsampled(points: "array[float]") -> "array[float]":
    """Merge points into cells that widen with age, keeping each cell's peak and the value it ends on."""
    now = points[-2]
    cells_per_doubling = 16.0
    while True:
        kept = array("d")
        cell = None
        for clock, value in zip(points[::2], points[1::2], strict=True):
            # Cells are aligned powers of two, so that a second pass does not smear a peak further.
            width = 2.0 ** math.floor(math.log2((now - clock + 1e-3) / cells_per_doubling))
            if (width, clock // width) != cell:
                cell, first = (width, clock // width), len(kept)
                kept.extend((clock, value))
                continue
            del kept[first + 2 :]
            if value >= kept[first + 1]:
                kept[first + 1] = value
            else:
                kept.extend((clock, value))
        if len(kept) <= 1.5 * MAX_POINTS:
            return kept
        cells_per_doubling /= 2


_EMPTY = History()


class Histories:
    """The history of everything in the latest snapshot. An unknown subject gives an empty history."""

    def __init__(self) -> None:
        self.start: float | None = None
        self._processes: dict[int, Process] = {}
        self._memory: dict[ProcessId, History] = {}
        self._gpu_memory: dict[ProcessId, History] = {}
        self._others: dict[tuple[str, str], History] = {}  # by field and name
        self._subjects: dict[str, Mapping[str, Job | Limit | Gpu]] = {}

    def memory(self, subject: ProcessId | str) -> History:
        """The history of what a process holds, or the job with this id."""
        if isinstance(subject, str):
            return self._others.get(("memory", subject), _EMPTY)
        return self._memory.get(subject, _EMPTY)

    def gpu_memory(self, subject: ProcessId | str) -> History:
        if isinstance(subject, str):
            return self._others.get(("gpu_memory", subject), _EMPTY)
        return self._gpu_memory.get(subject, _EMPTY)

    def used(self, limit_name: str) -> History:
        return self._others.get(("used", limit_name), _EMPTY)

    def utilization(self, gpu: Gpu) -> History:
        return self._others.get(("utilization", gpu.label), _EMPTY)

    def add(self, snapshot: Snapshot) -> None:
        if self.start is None:
            self.start = snapshot.clock
        self._add_processes(snapshot)
        subjects: dict[str, Mapping[str, Job | Limit | Gpu]] = {
            "memory": (jobs := {job.id: job for job in snapshot.jobs}),
            "gpu_memory": jobs,
            "used": {limit.name: limit for limit in snapshot.limits},
            "utilization": {gpu.label: gpu for gpu in snapshot.gpus},
        }
        for field, now in subjects.items():
            before = self._subjects.get(field, {})
            for name in before.keys() - now.keys():
                del self._others[field, name]
            for name in [name for name, subject in now.items() if before.get(name) is not subject]:
                history = self._others.get((field, name)) or self._others.setdefault((field, name), History())
                subject = now[name]
                if isinstance(subject, Job) and field == "memory":
                    history.add(snapshot.clock, held_by(subject))
                else:
                    history.add(snapshot.clock, getattr(subject, field))
        self._subjects = subjects

    def _add_processes(self, snapshot: Snapshot) -> None:
        changed, replaced, ended = update_processes(self._processes, snapshot.processes)
        for process, old in zip(changed, replaced, strict=True):
            if old and old.start_time != process.start_time:
                self._forget(old)
            key = process.id
            if (memory := self._memory.get(key)) is None:
                memory = self._memory[key] = History()
            memory.add(snapshot.clock, held_by(process))
            if process.gpu_memory or key in self._gpu_memory:
                self._gpu_memory.setdefault(key, History()).add(snapshot.clock, process.gpu_memory)
        for process in ended:
            self._forget(process)

    def _forget(self, process: Process) -> None:
        del self._memory[process.id]
        self._gpu_memory.pop(process.id, None)
