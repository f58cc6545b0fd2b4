"""What a recording holds, and how to tell one from any other file."""

import fcntl
import json
import os
import stat
import struct
from typing import Literal

import msgspec
from msgspec import Struct

from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId
from jobtop.units import format_size

FORMAT = 1  # new optional fields do not raise it; anything that an older reader would misread does
APPLICATION_ID = int.from_bytes(b"jtop", "big")

LEVELS = 6
FACTOR = 8  # a sample at one level stands for this many at the level below
CHAIN = 64  # samples from one whole sample to the next; a multiple of FACTOR, so that levels join up

TABLES = {
    "parts": "id INTEGER PRIMARY KEY, origin BLOB NOT NULL, closed INTEGER NOT NULL",
    "notes": "id INTEGER PRIMARY KEY, part INTEGER NOT NULL, note BLOB NOT NULL",
    "samples": "id INTEGER PRIMARY KEY, part INTEGER NOT NULL, level INTEGER NOT NULL, clock REAL NOT NULL,"
    " step INTEGER NOT NULL, crc INTEGER NOT NULL, data BLOB NOT NULL",
}
SCHEMA = (
    *(f"CREATE TABLE {name} ({columns})" for name, columns in TABLES.items()),
    "CREATE INDEX timeline ON samples (level, part, clock)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)

_MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">16sH10xI28xI4xI28x")  # magic, page size, pages, user_version, application_id

# Some builds of Python lack these names. The lock belongs to one open file, so SQLite cannot drop it, and
# it covers the first byte alone, far from those that SQLite locks.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi4x")
_WRITER_LOCK = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where and how one part of a recording was made. Each recorder that opens a file adds a part."""

    interval: float = 1.0
    attach: ProcessId | None = None
    limit: int | None = None
    boot_id: str | None = None
    pid_namespace: int | None = None
    boot_time: float = 0.0  # the zero of its clocks, which two readers can put a second apart


class NotedFinding(Struct, frozen=True, omit_defaults=True):
    """The fields that identify a finding. The snapshot's own struct must stay free to change."""

    kind: str
    id: str
    job: str | None = None


class NotedSignal(Struct, frozen=True, omit_defaults=True):
    """A signal that told `jobtop run` and its job to stop."""

    number: int
    pid: int  # the sender's, or 0 if that is outside jobtop's pid namespace
    sender: str | None = None
    in_use: str | None = None  # the memory against its limit, in words

    @property
    def circumstances(self) -> str:
        source = f"{self.sender or 'pid'} {self.pid}" if self.pid else "outside the container"
        return f"from {source}, with {self.in_use} in use" if self.in_use else f"from {source}"


class Note(Struct, frozen=True, omit_defaults=True):
    """Something that happened at one moment, which downsampling must not lose."""

    kind: Literal["finding", "action", "signal"]
    time: float
    clock: float
    summary: str
    finding: NotedFinding | None = None
    signal: NotedSignal | None = None


class DamagedError(BadInputError):
    """Some of a recording cannot be read."""


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a path that is not UTF-8
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def check_header(descriptor: int, path: str) -> str | None:
    """Raise BadInputError unless this release can read the file. Returns how it is truncated, if it is."""
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        raise BadInputError(f"{path} is not a jobtop recording: it is not a regular file")
    header = os.pread(descriptor, _HEADER.size, 0)
    if not header:
        raise BadInputError(f"{path} is not a jobtop recording: it is empty")
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise BadInputError(f"{path} is not a jobtop recording")
    if len(header) < _HEADER.size:
        raise BadInputError(
            f"{path} is truncated: only {len(header)} bytes are left, and they hold no sample"
        )
    _, page_size, pages, version, application = _HEADER.unpack(header)
    if application != APPLICATION_ID:
        raise BadInputError(f"{path} is not a jobtop recording: it is another program's SQLite database")
    if version > FORMAT:
        raise BadInputError(
            f"{path} comes from a newer jobtop (format {version}; this one reads {FORMAT}); upgrade jobtop"
        )
    size, whole = os.fstat(descriptor).st_size, page_size * pages
    return f"truncated ({format_size(size)} of {format_size(whole)})" if size < whole else None


def lock_for_writing(descriptor: int) -> None:
    """Take the writer's lock until the file is closed. Raises BlockingIOError if another recorder has it."""
    fcntl.fcntl(descriptor, _F_OFD_SETLK, _WRITER_LOCK)


def has_writer(descriptor: int) -> bool:
    try:
        kind: int = _FLOCK.unpack(fcntl.fcntl(descriptor, _F_OFD_GETLK, _WRITER_LOCK))[0]
    except OSError:  # this file system has no locks, so no recorder can be writing to it
        return False
    return kind != fcntl.F_UNLCK
