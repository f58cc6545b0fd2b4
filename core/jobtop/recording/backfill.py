"""Starts a live feed from a running recorder's samples, and joins the feed's own samples to them."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from jobtop.analysis.analyser import Analyser
from jobtop.analysis.history import Histories
from jobtop.errors import BadInputError
from jobtop.recording.codec import Processes
from jobtop.recording.format import Origin
from jobtop.recording.reader import Part, Recording
from jobtop.sample.gpu import GpuReading
from jobtop.sample.probes import Traces
from jobtop.sample.process import Overlap, ProcessId, ProcessSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot

BUSY_SECONDS = 0.2
SILENT_SECONDS = 60  # beyond three intervals; a recorder that has written nothing for longer is not running
CPU_SECONDS = 0.4  # the first CPU% is measured over at least this
FORECAST_EVERY = 16  # forecasts are most of the work, but one that has never been made cannot have settled


class Backfill:
    def __init__(self, first: Sample, history: list[Sample]) -> None:
        """`first` is the feed's own first sample."""
        self.history = history
        self._processes: Processes | None = Processes()
        for sample in history:
            self._processes.follow(sample)
        self._gpus: GpuReading | None = history[-1].gpus
        self._kills = {(kill.pid, kill.name, kill.held) for sample in history for kill in sample.oom_kills}
        recorded = self._processes.by_pid
        self._overlaps: dict[ProcessId, Overlap] = {
            process.id: before.overlap
            for process in first.changed
            if (before := recorded.get(process.pid)) and before.id == process.id and before.overlap
        }

    def join(self, sample: Sample) -> Sample:
        """Adapt a live sample to follow the history. Recorded PSS and GPUs stand in until they are read."""
        if self._overlaps:
            sample = replace(sample, changed=tuple(map(self._with_overlap, sample.changed)))
        if self._gpus and sample.gpus.pending:
            sample = replace(sample, gpus=self._gpus)
        else:
            self._gpus = None
        if self._processes:
            kills = tuple(k for k in sample.oom_kills if (k.pid, k.name, k.held) not in self._kills)
            sample = replace(self._processes.step_to(sample), oom_kills=kills)
            self._processes, self.history = None, []
        return sample

    def _with_overlap(self, process: ProcessSample) -> ProcessSample:
        if process.overlap or process.state == "zombie":
            self._overlaps.pop(process.id, None)
        overlap = self._overlaps.get(process.id)
        return replace(process, overlap=overlap) if overlap else process


def find(paths: Iterable[str], first: Sample, here: Origin) -> Backfill | None:
    """The history of the recorder that best covers the feed: one with its scope, or else the longest."""
    with contextlib.ExitStack() as opened:
        found = []
        for path in paths:
            with contextlib.suppress(BadInputError):
                recording = opened.enter_context(contextlib.closing(Recording(path, BUSY_SECONDS)))
                if recording.is_private and recording.is_growing:
                    found += [
                        (recording, part) for part in recording.parts()[-1:] if _fits(part, first, here)
                    ]
        found.sort(key=lambda pair: (not _covers(pair[1], here), pair[1].start))
        for recording, part in found:
            with contextlib.suppress(BadInputError):
                if history := list(_history(recording, part, first, here)):
                    return Backfill(first, history)
    return None


def _shift(part: Part, here: Origin) -> float:
    return here.boot_time - part.origin.boot_time


def _root(part: Part, here: Origin) -> ProcessId | None:
    root = part.origin.attach
    return root and ProcessId(root.pid, round(root.start_time + _shift(part, here), 2))


def _covers(part: Part, here: Origin) -> bool:
    return _root(part, here) in {None, here.attach}


def _fits(part: Part, first: Sample, here: Origin) -> bool:
    origin = part.origin
    if not here.boot_id or (origin.boot_id, origin.pid_namespace) != (here.boot_id, here.pid_namespace):
        return False
    return first.clock - (part.end + _shift(part, here)) < SILENT_SECONDS + 3 * origin.interval


def _history(recording: Recording, part: Part, first: Sample, here: Origin) -> Iterator[Sample]:
    shift = _shift(part, here)
    segments = recording.approach(part, first.clock - shift - CPU_SECONDS)
    samples: Iterable[Sample] = (
        _shifted(sample, shift) for sample in recording.samples(part, segments, Processes())
    )
    if here.attach and _root(part, here) != here.attach:
        samples = _of_tree(samples, first)
    ancestry = _own_ancestry(first)
    youngest: ProcessId | None = None
    for sample in samples:
        # Jobs are cut where they touch jobtop's ancestors. Before it ran, the youngest stands for it.
        seen = [process.id for process in sample.changed if process.id in ancestry]
        youngest = min(filter(None, (youngest, *seen)), key=ancestry.index, default=None)
        yield replace(
            sample,
            own_pid=youngest.pid if youngest else None,
            attached=first.attached,
            complete=first.complete and sample.complete,
            own_cgroup=first.own_cgroup,
            outside_cgroups=sample.outside_cgroups | first.outside_cgroups,
            exit=None,
            traces=Traces(),
            metadata=(),
        )


def _own_ancestry(first: Sample) -> list[ProcessId]:
    """This jobtop's process, then its ancestors."""
    processes, ancestry = {process.pid: process for process in first.changed}, []
    pid = first.own_pid or 0
    while process := processes.pop(pid, None):
        ancestry.append(process.id)
        pid = process.ppid
    return ancestry


def _shifted(sample: Sample, shift: float) -> Sample:
    if not shift:
        return sample
    return replace(
        sample,
        clock=sample.clock + shift,
        changed=tuple(replace(p, start_time=round(p.start_time + shift, 2)) for p in sample.changed),
        oom_kills=tuple(replace(kill, clock=kill.clock + shift) for kill in sample.oom_kills),
    )


def _of_tree(samples: Iterable[Sample], first: Sample) -> Iterator[Sample]:
    """The samples cut down to the feed's processes, the descendants that they had then, and their cgroups."""
    alive, paths = {process.id for process in first.changed}, {cgroup.path for cgroup in first.cgroups}
    members: set[int] = set()
    for sample in samples:
        ended = tuple(members.intersection(sample.ended))
        members.difference_update(ended)
        changed = []
        for process in sorted(sample.changed, key=lambda p: (p.start_time, p.pid)):
            if process.id in alive or process.pid in members or process.ppid in members:
                members.add(process.pid)
                changed.append(process)
        if members or ended:
            cgroups = tuple(cgroup for cgroup in sample.cgroups if cgroup.path in paths)
            yield replace(sample, changed=tuple(changed), ended=ended, cgroups=cgroups)


def catch_up(samples: Sequence[Sample], analyser: Analyser, histories: Histories) -> Snapshot | None:
    """Bring an analyser and its histories up to date with recorded samples. Returns the last snapshot."""
    snapshot = None
    for done, sample in enumerate(samples, 1):
        snapshot = analyser.analyse(sample, history_only=(len(samples) - done) % FORECAST_EVERY > 0)
        histories.add(snapshot)
    return snapshot
