"""The state of the machine during one scan, and what earlier scans have seen."""

import math
import time
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

from jobtop.config.metadata import MetadataConfig
from jobtop.metadata.process_index import ProcessIndex
from jobtop.sample.process import ProcessId
from jobtop.units import HOUR, format_duration

MAX_DEATHS = 256  # remembered for one file


class OwnerTracker:
    """Remembers which processes ran each file's job, so as to know when all of them have died."""

    def __init__(self, owners: Mapping[str, tuple[ProcessId, ...]] | None = None) -> None:
        self._owners = dict(owners or {})
        self._deaths: dict[str, float] = {}
        self._ended: dict[str, dict[ProcessId, float]] = {}

    def keep_only(self, paths: Container[str]) -> None:
        self._owners = {path: owners for path, owners in self._owners.items() if path in paths}
        self._deaths = {path: death for path, death in self._deaths.items() if path in paths}
        self._ended = {path: ended for path, ended in self._ended.items() if path in paths}

    def deaths(
        self, context: "ScanContext", path: str, running: Iterable[ProcessId]
    ) -> dict[ProcessId, float]:
        """The processes of a file with many runs that have ended, each with when that was first seen."""
        known, ended = self._owners.get(path, ()), self._ended.get(path, {})
        alive = dict.fromkeys((*running, *filter(context.index.is_running, known)))
        ended |= {process: context.now for process in known if process not in alive}
        self._owners[path], self._ended[path] = tuple(alive), dict(list(ended.items())[-MAX_DEATHS:])
        return ended

    def ran(self, path: str, process: ProcessId) -> bool:
        return process in self._owners.get(path, ())

    def saw_die(
        self, context: "ScanContext", path: str, running: tuple[ProcessId, ...], active: float
    ) -> tuple[ProcessId, ...]:
        """The processes that ran the job, if none is left and nothing has written for it since."""
        known = self._owners.get(path, ())
        if alive := tuple(dict.fromkeys((*running, *filter(context.index.is_running, known)))):
            self._owners[path] = alive
            self._deaths.pop(path, None)
            return ()
        if known and active > self._deaths.setdefault(path, context.now):
            del self._owners[path], self._deaths[path]
            return ()
        return known


class HeartbeatTracker:
    """Remembers each file's last heartbeat. One that advances is a sign of life, whatever its clock says."""

    def __init__(self) -> None:
        self._beats: dict[str, tuple[float, float, float]] = {}

    def forget_old(self) -> None:
        """Forget the heartbeats that nothing has asked about for an hour, whose jobs have ended."""
        since = time.monotonic() - HOUR
        self._beats = {path: beat for path, beat in self._beats.items() if beat[1] > since}

    def since_advance(self, path: str, beat: float) -> float:
        """The most seconds that can have passed since it was seen to advance; infinity if it never was."""
        now = time.monotonic()
        before, checked, advanced = self._beats.get(path, (beat, now, -math.inf))
        if beat != before:
            advanced = checked if beat > before else -math.inf
        self._beats[path] = beat, now, advanced
        return now - advanced


@dataclass(frozen=True)
class ScanContext:
    """All that a format may use to judge a file, besides the file."""

    config: MetadataConfig
    owners: OwnerTracker = field(default_factory=OwnerTracker)
    heartbeats: HeartbeatTracker = field(default_factory=HeartbeatTracker)
    index: ProcessIndex = field(default_factory=ProcessIndex)
    now: float = field(default_factory=time.time)
    resetting: bool = False  # jobtop itself has the file open

    @property
    def clock_skew(self) -> float:
        """The seconds by which another machine's clock may be slow."""
        return 2 * self.config.heartbeat_timeout

    def is_recent(self, moment: float | None) -> bool:
        return moment is not None and self.now - moment < self.config.heartbeat_timeout

    def has_stopped(self, moment: float) -> bool:
        """Whether a moment is not recent even if it was taken from a slow clock."""
        return not self.is_recent(moment + self.clock_skew)

    def saw_advance(self, path: str, beat: float) -> bool:
        return self.heartbeats.since_advance(path, beat) < self.config.heartbeat_timeout

    def ago(self, moment: float) -> str:
        """A moment's age in words.

        A recent one gets no figure, or a live job's evidence would keep changing.
        """
        if moment - self.now > self.config.heartbeat_timeout:
            return f"{format_duration(moment - self.now)} in the future, so a clock is wrong"
        if self.is_recent(moment):
            return f"under {format_duration(self.config.heartbeat_timeout)} ago"
        return f"{format_duration(self.now - moment)} ago"
