"""Tells a store by its content, and chooses which files of a large tree are worth a look."""

import contextlib
import os
import re
import sqlite3
import stat
from collections import Counter

from jobtop.metadata import files
from jobtop.metadata.stores import database, journal, schemas
from jobtop.units import MIB

FORMATS = frozenset({*schemas.SCHEMAS, journal.FORMAT})
SMALLEST_PAGE = 512  # an SQLite database is a whole number of pages
SERIES = 16  # files that are looked into, among those whose names differ only in their digits
# In one walk. Past these, which take about 0.1 s, it looks only into files with a likely name.
MAX_LOOKS, MAX_LOOKS_PER_ENDING = 8000, 1000
_LIKELY = re.compile(r"\.db|sqlite|journal|optuna|mlflow|stud[yi]")
_DEFAULT_NAMES = {"mlflow.db": schemas.MLFLOW.format, "optuna.db": schemas.OPTUNA.format}


def format_of(path: str) -> str | None:
    """The format of a store, even of a damaged one, or None for any other file."""
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or not found.st_size:
            return None
        if found.st_size > MIB and not found.st_blocks:
            return None  # it has been moved to tape, and a read would fetch it
        # SQLite goes first: unlike a plain read, it keeps the locks that this process has on the file.
        if found.st_size % SMALLEST_PAGE == 0:
            with contextlib.suppress(sqlite3.Error, UnicodeError):
                return _database_format(path)
        start = _start_of(path)
        if journal.START.match(start):
            return journal.FORMAT
        if start.startswith(database.HEADER) and (damaged := _damaged_format(path)):
            return damaged
    except (OSError, files.UnreadableError):
        if files.is_missing(path):
            return None
    return _DEFAULT_NAMES.get(os.path.basename(path))


def _start_of(path: str) -> bytes:
    """A file's first bytes. This is several times as fast as `files.head`, which a link needs."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError:
        return files.head(path, 64)
    try:
        return os.pread(descriptor, 64, 0)
    finally:
        os.close(descriptor)


def _database_format(path: str) -> str | None:
    with database.connected(path, "immutable=1") as connection:
        if connection.execute("PRAGMA application_id").fetchone()[0]:
            return None  # it says that it is another program's
        schema = schemas.schema_of(connection)
        empty = not database.tables(connection)
    if empty and os.path.exists(f"{path}-wal"):  # its tables may all be in the log still
        schema = database.read(os.path.realpath(path), schemas.schema_of)
    return schema.format if schema else None


def _damaged_format(path: str) -> str | None:
    with database.guarded(path):
        start = files.head(path, MIB)
    for schema in schemas.SCHEMAS.values():
        if sum(f"table{table}{table}".encode() in start for table in schema.marks) >= 2:
            return schema.format
    return None


class Search:
    """One walk's search for stores. Its cost is bounded, however many other files there are."""

    def __init__(self) -> None:
        self._misses: Counter[bytes] = Counter()
        self._endings: Counter[str] = Counter()
        self._looks = 0

    def finds(self, entry: os.DirEntry[str]) -> bool:
        name = entry.name
        ending = name.rpartition(".")[2]
        series = b""
        if self._looks < MAX_LOOKS and self._endings.get(ending, 0) < MAX_LOOKS_PER_ENDING:
            series = b"/" + name.encode("utf-8", "replace").translate(None, b"0123456789abcdef")
        passed = not series or self._misses.get(series, 0) >= SERIES or entry.is_symlink()
        if passed and not _LIKELY.search(name):
            return False
        if format_of(entry.path):
            self._misses[series] = 0
            return True
        self._looks += 1
        self._endings[ending] += 1
        self._misses[series] += 1
        return False
