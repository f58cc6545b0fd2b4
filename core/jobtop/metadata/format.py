"""What a format is given, and what it says about a file."""

import fnmatch
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from jobtop.config.metadata import MetadataConfig
from jobtop.metadata.document import Key, Scalar
from jobtop.metadata.machine import Machine
from jobtop.sample import ProcessId, Verdict
from jobtop.units import format_duration


class Edit(NamedTuple):
    """What a reset does to one file."""

    path: str
    values: Mapping[Key, Scalar] | None  # None moves the file aside
    lock: str | None = None  # the file that its tool locks while it writes


class Log(NamedTuple):
    path: str
    within: str  # a link that leads out of this folder is not followed
    uid: int | None = None  # whose it must be


class Judgement(NamedTuple):
    verdict: Verdict
    evidence: tuple[str, ...]  # the deciding fact first
    owners: tuple[ProcessId, ...] = ()  # the processes here that run, or ran, the job


class Reading(NamedTuple):
    judgement: Judgement
    edits: tuple[Edit, ...] = ()  # the file's own comes first
    log: Log | None = None
    advice: tuple[str, ...] = ()  # what someone who resets it should know


class DeathWatch:
    """Remembers which processes ran each file's job, so as to know when all of them have died."""

    def __init__(self, owners: Mapping[str, tuple[ProcessId, ...]] | None = None) -> None:
        self._owners = dict(owners or {})
        self._deaths: dict[str, float] = {}

    def saw_die(
        self, scene: "Scene", path: str, running: tuple[ProcessId, ...], active: float
    ) -> tuple[ProcessId, ...]:
        """Those that ran the job, if none is left and nothing has written for it since."""
        known = self._owners.get(path, ())
        if alive := running or tuple(filter(scene.machine.is_running, known)):
            self._owners[path] = alive
            self._deaths.pop(path, None)
            return ()
        if known and active > self._deaths.setdefault(path, scene.now):
            del self._owners[path], self._deaths[path]
            return ()
        return known


@dataclass(frozen=True)
class Scene:
    """One look at the machine."""

    config: MetadataConfig
    witness: DeathWatch = field(default_factory=DeathWatch)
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


class Format:
    """`read` returns None for a file that turns out to be something else, and may raise OSError or
    UnreadableError. Given a folder and its names, `bulk` returns those that are not worth entering."""

    def __init__(
        self,
        name: str,
        glob: str,
        read: Callable[[str, Scene], Reading | None],
        bulk: Callable[[str, Collection[str]], Iterable[str]] = lambda folder, names: (),
    ) -> None:
        self.name, self.read, self.bulk = name, read, bulk
        *self._folders, self.file_glob = glob.removeprefix("./").split("/")
        self._file = re.compile(fnmatch.translate(self.file_glob))

    def matches(self, path: str) -> bool:
        """The glob is matched against the end of the path."""
        folder, _, name = path.rpartition("/")
        return bool(self._file.match(name)) and _ends_like(folder.split("/"), self._folders)


def _ends_like(folders: list[str], globs: list[str]) -> bool:
    if not globs:
        return True
    if globs[-1] == "**":
        return any(_ends_like(folders[:end], globs[:-1]) for end in range(len(folders), -1, -1))
    return (
        bool(folders) and fnmatch.fnmatchcase(folders[-1], globs[-1]) and _ends_like(folders[:-1], globs[:-1])
    )
