"""The feed of a recording. Its controls return at once; `snapshots` does the work."""

import queue
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from msgspec.structs import replace

from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.analysis.analyser import Analyser
from jobtop.analysis.history import Histories
from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.on_request import Core, Descriptors, Details, Figures, Threads
from jobtop.recording.backfill import catch_up
from jobtop.recording.codec import Processes
from jobtop.recording.format import FACTOR, LEVELS, DamagedError, Note
from jobtop.recording.reader import Part, Recording, Segment
from jobtop.recording.salvage import Progress
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import ProcessStacks
from jobtop.sample.tick import MetadataFile
from jobtop.snapshot import Snapshot

SPEEDS = (1, 4, 16, 60, 300, 1800)
FRAME_SECONDS = 0.2


class Position(NamedTuple):
    part: Part
    clock: float
    number: int  # of the part, from 1
    parts: int
    notes: list[Note]  # of the part


class Player:
    def __init__(
        self, recording: Recording, config: Config, progress: Progress | None = None, at_end: bool = False
    ) -> None:
        """It starts paused, in the last part. `progress` is for repairing a damaged recording."""
        self._recording, self._config = recording, replace(config, read_only=True)
        self._commands: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self.playing, self.speed = False, SPEEDS[0]
        self.message = ""  # about the last move
        self._pending_seconds = 0.0  # recorded seconds that have been played and hold no sample yet
        self._at_end = at_end
        self._stacks: tuple[ProcessStacks, ...] = ()
        self._with_repair(self._open_last_part, progress)

    def snapshots(self) -> Iterator[Snapshot]:
        yield self.snapshot
        played = time.monotonic()
        while True:
            before, was_playing = self.snapshot, self.playing
            try:
                command = self._commands.get(timeout=FRAME_SECONDS if self.playing else None)
            except queue.Empty:
                command = _nothing
            if command is None:
                return
            if command is not _nothing:
                self.message = ""
                self._with_repair(command)
            now = time.monotonic()
            self._pending_seconds += (now - played) * self.speed if was_playing and self.playing else 0
            played = now
            if self.playing:
                self._with_repair(self._play)
            if command is not _nothing or self.snapshot is not before or self.playing != was_playing:
                yield self.snapshot

    def toggle(self) -> None:
        self._commands.put(lambda: setattr(self, "playing", not self.playing))

    def change_speed(self, steps: int) -> None:
        def change() -> None:
            self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + steps, 0), len(SPEEDS) - 1)]

        self._commands.put(change)

    def step(self, forward: bool) -> None:
        def step() -> None:
            self.playing = False
            self._step(forward)

        self._commands.put(step)

    def seek(self, fraction: float) -> None:
        """Go to this fraction of the current part."""

        def seek() -> None:
            part = self._reload_parts()[self.position.number - 1]
            self._open(
                part, part.end if fraction >= 1 else part.start + max(fraction, 0) * (part.end - part.start)
            )

        self._commands.put(seek)

    def skip(self, fraction: float) -> None:
        """Move by this fraction of the current part, and by at least one sample."""

        def skip() -> None:
            part, clock = self.position[:2]
            self._open(part, max(part.start, clock + fraction * (part.end - part.start)))
            if self.position.clock == clock:
                self._step(forward=fraction > 0)

        self._commands.put(skip)

    def to_end(self) -> None:
        def to_end() -> None:
            self.playing, last = False, self._reload_parts()[-1]
            self._open(last, last.end)

        self._commands.put(to_end)

    def to_finding(self, forward: bool) -> None:
        self._commands.put(lambda: self._to_finding(forward))

    def details(self, process: ProcessId) -> Details:
        found = self._processes.by_pid.get(process.pid)
        if not found or found.id != process:
            raise BadInputError(f"pid {process.pid} is not running at this point of the recording")
        unrecorded = ("folder", "interpreter", "open_files", "waits_on", "stack")
        return Details(
            process,
            cgroup=found.launch.cgroup,
            limits=self._analyser.limits_over(process.pid),
            threads=found.threads,
            unknown=dict.fromkeys(unrecorded, "a recording does not hold it"),
        )

    def stacks(self, processes: tuple[ProcessId, ...], seconds: float) -> tuple[ProcessStacks, ...]:
        if not (recorded := tuple(read for read in self._stacks if read.process in processes)):
            raise BadInputError("a recording holds the stacks of a job only while it may be stuck")
        return recorded

    def threads(self, process: ProcessId) -> Threads:
        raise BadInputError("a recording holds only the number of threads, which is in the details")

    def descriptors(self, process: ProcessId) -> Descriptors:
        raise BadInputError("a recording does not hold open files")

    def figures(self) -> tuple[Figures, ...]:
        return tuple(map(Figures.of, list(self._processes.by_pid.values())))

    def cores(self) -> tuple[Core, ...]:
        raise BadInputError("a recording holds the CPU use of the whole node, but not of each core")

    def want_gpu_details(self) -> None:
        raise BadInputError("not recorded")

    def plan(self, request: Request[PlanT]) -> PlanT:
        _refuse(request.action)

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT:
        _refuse(plan.action)

    def watch_metadata(self, folder: str) -> None:
        raise BadInputError("a recording has no folders to watch")

    def metadata_log(self, path: str) -> tuple[str, ...]:
        return ()

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> dict[str, tuple[MetadataFile, ...]]:
        return {}

    def close(self) -> None:
        self._commands.put(None)

    def _with_repair(self, work: Callable[[], object], progress: Progress | None = None) -> None:
        try:
            work()
        except DamagedError:
            self._recording.repair(progress)
            self._open_last_part()
            self.playing, self.message = False, self._recording.damage or ""

    def _reload_parts(self) -> list[Part]:
        """The parts, read again since a recorder may have added to them."""
        self._parts = self._recording.parts()
        if not self._parts:
            raise BadInputError(f"{self._recording.path} holds no samples")
        return self._parts

    def _open_last_part(self) -> None:
        part = self._reload_parts()[-1]
        self._open(part, part.end if self._at_end else part.start)

    def _open(self, part: Part, clock: float) -> None:
        self._analyser, self._processes = Analyser(self._config, part.origin.limit), Processes()
        histories, self._pending_seconds = Histories(), 0.0
        self._follow(part, self._recording.approach(part, clock), histories)
        number = next(number for number, other in enumerate(self._parts, 1) if other.id == part.id)
        self.histories = histories
        self.position = Position(
            part, self.snapshot.clock, number, len(self._parts), self._recording.notes(part)
        )

    def _follow(self, part: Part, segments: list[Segment], histories: Histories) -> None:
        samples = list(self._recording.samples(part, segments, self._processes))
        if snapshot := catch_up(samples, self._analyser, histories):
            self.snapshot, self._stacks = snapshot, samples[-1].traces.stacks or ()

    def _advance(self, until: float, level: int) -> None:
        part, clock = self.position[:2]
        self._follow(part, self._recording.onward(part, clock, until, level), self.histories)
        self.position = self.position._replace(clock=self.snapshot.clock)

    def _play(self) -> None:
        part, clock = self.position[:2]
        until = clock + self._pending_seconds
        samples = self.speed * FRAME_SECONDS / part.origin.interval
        level = sum(FACTOR**level <= samples / 2 for level in range(1, LEVELS))  # a few samples to a frame
        self._advance(until, level if until < part.end else 0)
        self._pending_seconds = until - self.position.clock
        if self.position.clock < part.end:
            return
        self._pending_seconds, part = 0.0, self._reload_parts()[self.position.number - 1]
        self.position = self.position._replace(part=part, parts=len(self._parts))
        if self.position.clock >= part.end and not (part == self._parts[-1] and self._recording.is_growing):
            self._step(forward=True)

    def _step(self, forward: bool) -> None:
        part, clock, number = self.position[:3]
        near = self._recording.neighbour(part, clock, forward)
        if near is not None and forward:
            self._advance(near, 0)
        elif near is not None:
            self._open(part, near)
        elif forward and number < len(self._parts):
            self._open(self._parts[number], self._parts[number].start)
        elif not forward and number > 1:
            self._open(self._parts[number - 2], self._parts[number - 2].end)
        else:
            self.playing, self.message = (
                False,
                f"This is the {'end' if forward else 'start'} of the recording.",
            )

    def _to_finding(self, forward: bool) -> None:
        here = self.position.part.id, self.position.clock
        noted = [(part, note) for part in self._reload_parts() for note in self._recording.notes(part)]
        for part, note in noted if forward else reversed(noted):
            there = part.id, note.clock
            if not note.finding or (there <= here if forward else there >= here):
                continue
            # Where samples have been downsampled, the one that covers it comes later.
            clock = self._recording.neighbour(part, note.clock - 1e-3, later=True)
            if clock is not None and (part.id, clock) != here:
                self.playing = False
                self._open(part, clock)
                if all(finding.id != note.finding.id for finding in self.snapshot.findings):
                    self.message = f"Recorded here: {note.summary}"
                return
        self.message = f"There is no {'later' if forward else 'earlier'} finding."


def _nothing() -> None:
    """Does nothing. It is the command when none is pending."""


def _refuse(action: str) -> NoReturn:
    raise RefusedError(f"{action} is refused: this is a recording")
