"""One look at the machine, by which metadata files are judged, and what earlier looks have seen."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from jobtop.config.metadata import MetadataConfig
from jobtop.metadata.machine import Machine
from jobtop.sample import ProcessId
from jobtop.units import format_duration


class DeathWatch:
    """Remembers which processes ran each file's job, so as to know when all of them have died."""

    def __init__(self, owners: Mapping[str, tuple[ProcessId, ...]] | None = None) -> None:
        self._owners = dict(owners or {})
        self._deaths: dict[str, float] = {}

    def saw_die(
        self, look: "Look", path: str, running: tuple[ProcessId, ...], active: float
    ) -> tuple[ProcessId, ...]:
        """Those that ran the job, if none is left and nothing has written for it since."""
        known = self._owners.get(path, ())
        if alive := running or tuple(filter(look.machine.is_running, known)):
            self._owners[path] = alive
            self._deaths.pop(path, None)
            return ()
        if known and active > self._deaths.setdefault(path, look.now):
            del self._owners[path], self._deaths[path]
            return ()
        return known


@dataclass(frozen=True)
class Look:
    config: MetadataConfig
    deaths: DeathWatch = field(default_factory=DeathWatch)
    machine: Machine = field(default_factory=Machine)
    now: float = field(default_factory=time.time)

    def is_recent(self, moment: float | None) -> bool:
        return moment is not None and self.now - moment < self.config.heartbeat_timeout

    def ago(self, moment: float) -> str:
        """A recent moment gets no figure, or the evidence of a live job would change at every look."""
        if moment - self.now > self.config.heartbeat_timeout:
            return f"{format_duration(moment - self.now)} in the future, so a clock is wrong"
        if self.is_recent(moment):
            return f"under {format_duration(self.config.heartbeat_timeout)} ago"
        return f"{format_duration(self.now - moment)} ago"
