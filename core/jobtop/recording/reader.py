"""Reads a recording, which may be growing meanwhile."""

import contextlib
import math
import os
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from jobtop.errors import BadInputError
from jobtop.masking import mask_text
from jobtop.recording.codec import Processes, Row, decode
from jobtop.recording.format import (
    CHAIN,
    LEVELS,
    DamagedError,
    Note,
    Origin,
    check_header,
    has_writer,
)
from jobtop.recording.salvage import Progress, is_sound, salvage
from jobtop.sample.tick import Sample

BUSY_SECONDS = 5
EFFORT = 80_000  # stored bytes for each level; all of them take a few tenths of a second
MIN_SAMPLES = 24  # at each level; with fewer, one tooth of a saw can be forecast as a leak
SAMPLE_COST = 400  # analysing any sample takes about as long as analysing this many stored bytes of changes


class Part(NamedTuple):
    """The part of a recording that one recorder wrote."""

    id: int
    origin: Origin
    closed: bool  # its recorder stopped in good order
    start: float  # clocks
    end: float


class Segment(NamedTuple):
    """The samples of one level that are later than `after`, up to and with `until`."""

    level: int
    after: float
    until: float


class Recording:
    """An open recording. Any read may raise DamagedError; after `repair`, what is left can be read."""

    def __init__(self, path: str, busy_seconds: float = BUSY_SECONDS) -> None:
        self.path = path
        self.damage: str | None = None  # one line that says what is wrong, once it has been repaired
        with contextlib.ExitStack() as opened:
            try:
                self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
                opened.callback(os.close, self._descriptor)
                check_header(self._descriptor, path)
                # Writable where that is allowed, to roll back what a killed recorder left half done.
                uri = f"{Path(path).absolute().as_uri()}?mode=rw"
                self._database = sqlite3.connect(uri, timeout=busy_seconds, uri=True, check_same_thread=False)
            except OSError as error:
                raise BadInputError(f"{path}: {error.strerror}") from None
            except sqlite3.Error as error:
                raise BadInputError(f"{path}: {error}") from None
            opened.pop_all()

    def close(self) -> None:
        self._database.close()
        os.close(self._descriptor)

    @property
    def is_growing(self) -> bool:
        return has_writer(self._descriptor)

    @property
    def is_private(self) -> bool:
        """Whether nobody but this user can have written it."""
        found = os.fstat(self._descriptor)
        return found.st_uid == os.geteuid() and not found.st_mode & 0o022

    def check(self, progress: Progress) -> None:
        """Read all of it, and repair it if need be."""
        try:
            self.parts()
            with self._reading():
                if not is_sound(self._database, progress):
                    raise DamagedError(f"{self.path} is damaged")
        except DamagedError:
            self.repair(progress)

    def repair(self, progress: Progress | None = None) -> None:
        if self.damage:
            raise BadInputError(f"{self.path} is damaged, and its samples cannot be read")
        what = check_header(self._descriptor, self.path) or "damaged"
        self._database.close()
        self._database = salvage(self.path, progress or (lambda share: None))
        self.damage = f"{self.path} is {what}; what could still be read is shown"
        if not self._all("SELECT 1 FROM samples LIMIT 1"):
            raise BadInputError(f"{self.path} is {what}, and no sample in it can be read")

    def parts(self) -> list[Part]:
        """The parts that hold samples, oldest first."""
        parts = []
        for number, origin, closed in self._all("SELECT id, origin, closed FROM parts ORDER BY id"):
            starts = [self._clock(number, level, -math.inf, later=True) for level in range(LEVELS)]
            ends = [self._clock(number, level, math.inf) for level in range(LEVELS)]
            if any(ends):
                with self._reading():
                    found = msgspec.json.decode(origin, type=Origin)
                span = min(filter(None, starts)), max(filter(None, ends))
                parts.append(Part(number, found, bool(closed), *span))
        # SQLite itself overlooks a cut inside the last page.
        if not self.damage and not self.is_growing and check_header(self._descriptor, self.path):
            raise DamagedError(f"{self.path} is damaged")
        return parts

    def notes(self, part: Part) -> list[Note]:
        notes = []
        for (note,) in self._all("SELECT note FROM notes WHERE part = ? ORDER BY id", part.id):
            with contextlib.suppress(TypeError, ValueError, msgspec.DecodeError):  # damaged, or a later kind
                found = msgspec.json.decode(note, type=Note)
                notes.append(msgspec.structs.replace(found, summary=mask_text(found.summary)))
        return notes

    def neighbour(self, part: Part, clock: float, later: bool) -> float | None:
        """The clock of the nearest sample after or before this one."""
        moment = clock if later else math.nextafter(clock, -math.inf)
        found = filter(None, (self._clock(part.id, level, moment, later) for level in range(LEVELS)))
        return (min if later else max)(found, default=None)

    def approach(self, part: Part, until: float, effort: int = EFFORT) -> list[Segment]:
        """The segments from the start to a moment, ever finer as they near it, so that they are few.

        `effort` is the number of stored bytes to spend on each level.
        """
        segments: list[Segment] = []
        for level in range(LEVELS):
            if (earliest := self._affordable(part, level, until, effort)) is None:
                continue
            after = max(
                filter(None, (self._clock(part.id, above, earliest) for above in range(level + 1, LEVELS))),
                default=-math.inf,
            )
            segments.append(Segment(level, after, until))
            until = after
        return segments[::-1]

    def onward(self, part: Part, after: float, until: float, min_level: int) -> list[Segment]:
        """The segments between two moments, at this level or a coarser one where this has been dropped."""
        segments = []
        for level in range(min_level, LEVELS):
            first = self._clock(part.id, level, -math.inf, later=True)
            if first is not None and first <= until and after < until:
                start = max(after, math.nextafter(first, -math.inf))
                segments.append(Segment(level, start, until))
                until = start
        return segments[::-1]

    def samples(self, part: Part, segments: list[Segment], processes: Processes) -> Iterator[Sample]:
        """The segments' samples. Each is a delta on the last, the first on `processes`, which follow them."""
        for segment in segments:
            with self._reading():
                for sample, whole in decode(self._rows(part, segment), segment.after):
                    yield processes.follow(processes.step_to(sample) if whole else sample)

    def _affordable(self, part: Part, level: int, until: float, effort: int) -> float | None:
        """How far back from `until` the effort reaches."""
        rows = self._all(
            "SELECT clock, (step > 0) * length(data) FROM samples WHERE level = ? AND part = ? AND clock <= ?"
            " ORDER BY clock DESC LIMIT ?",
            *(level, part.id, until, MIN_SAMPLES + effort // SAMPLE_COST),
        )
        earliest = None
        for count, (clock, size) in enumerate(rows):
            effort -= SAMPLE_COST + size
            if effort < 0 and count >= MIN_SAMPLES:
                break
            earliest = clock
        return earliest

    def _rows(self, part: Part, segment: Segment) -> Iterator[Row]:
        """A segment's rows, from the start of its first chain. Reads are short, to let a recorder in."""
        where = "FROM samples WHERE level = ? AND part = ?"
        first = self._clock(part.id, segment.level, segment.after, later=True)
        if first is None or first > segment.until:
            return
        query = f"SELECT clock {where} AND clock <= ? AND step = 0 ORDER BY clock DESC LIMIT 1"
        start = next((clock for (clock,) in self._all(query, segment.level, part.id, first)), first)
        query = (
            f"SELECT clock, step, crc, data {where} AND clock BETWEEN ? AND ? ORDER BY clock LIMIT {CHAIN}"
        )
        while rows := self._all(query, segment.level, part.id, start, segment.until):
            yield from map(Row._make, rows)
            start = math.nextafter(rows[-1][0], math.inf)

    def _clock(self, part: int, level: int, moment: float, later: bool = False) -> float | None:
        """The clock of the last sample up to a moment, or of the first after it."""
        nearest, side = ("min", ">") if later else ("max", "<=")
        query = f"SELECT {nearest}(clock) FROM samples WHERE level = ? AND part = ? AND clock {side} ?"
        clock: float | None = self._all(query, level, part, moment)[0][0]
        return clock

    def _all(self, query: str, *values: float) -> list[Any]:
        with self._reading():
            return self._database.execute(query, values).fetchall()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BadInputError:
            raise
        except (sqlite3.DatabaseError, zlib.error, msgspec.DecodeError, TypeError, ValueError) as error:
            if str(error) == "database is locked":
                raise BadInputError(f"{self.path} is locked by a program that does not let go") from None
            raise DamagedError(f"{self.path} is damaged") from None
