"""Copies whatever can still be read out of a damaged recording."""

import sqlite3
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from jobtop.recording.format import SCHEMA, Origin

BATCH = 256  # rows in one read, which is as long as a recorder has to wait
LAST_ID = 1 << 40

Progress = Callable[[float], None]  # is called with the fraction that is done


def is_sound(database: sqlite3.Connection, progress: Progress) -> bool:
    """Whether every sample passes its checksum. Raises sqlite3.Error if one cannot be read."""
    (total,) = database.execute("SELECT count(*) FROM samples").fetchone()
    query = f"SELECT id, crc, data FROM samples WHERE id > ? ORDER BY id LIMIT {BATCH}"
    last = done = 0
    while rows := database.execute(query, (last,)).fetchall():
        if not all(_is_intact(crc, data) for _, crc, data in rows):
            return False
        last, done = rows[-1][0], done + len(rows)
        progress(min(1.0, done / max(total, 1)))
    return True


def salvage(path: str, progress: Progress) -> sqlite3.Connection:
    """A temporary database with every note and every unbroken start of a chain. The file is not changed."""
    copy = sqlite3.connect("", check_same_thread=False)
    for statement in SCHEMA:
        copy.execute(statement)
    source = sqlite3.connect(f"{Path(path).absolute().as_uri()}?immutable=1", uri=True)
    try:
        source.execute("PRAGMA writable_schema = ON")  # makes SQLite accept a file that is too short
        for table in ("parts", "notes"):
            copy.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?)", _rows(source, table))
        size, done = Path(path).stat().st_size, 0
        next_steps: dict[tuple[int, int], int] = {}
        for row in _rows(source, "samples"):
            _, part, level, clock, step, crc, data = row
            if (
                isinstance(clock, float)
                and step in {0, next_steps.get((part, level))}
                and _is_intact(crc, data)
            ):
                copy.execute("INSERT OR IGNORE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                next_steps[part, level] = step + 1
                done += len(data)
                progress(done / size)
            else:
                next_steps.pop((part, level), None)
    finally:
        source.close()
    copy.executemany("DELETE FROM parts WHERE id = ?", _unreadable_parts(copy))
    # Samples can be read without their origin.
    copy.execute(
        "INSERT OR IGNORE INTO parts SELECT part, '{}', 0 FROM samples WHERE part = CAST(part AS INT)"
    )
    return copy


def _unreadable_parts(database: sqlite3.Connection) -> Iterator[tuple[int]]:
    for number, origin in database.execute("SELECT id, origin FROM parts").fetchall():
        try:
            msgspec.json.decode(origin, type=Origin)
        except (msgspec.DecodeError, TypeError, ValueError):
            yield (number,)


def _is_intact(crc: object, data: object) -> bool:
    return isinstance(data, bytes) and zlib.crc32(data) == crc


def _rows(database: sqlite3.Connection, table: str) -> Iterator[Any]:
    """A table's rows in order. It skips ever further until it is past each range that cannot be read."""
    last, stride = 0, 1
    while last < LAST_ID:
        try:
            for row in database.execute(f"SELECT * FROM {table} WHERE id > ? ORDER BY id", (last,)):
                if row[0] > last:
                    last, stride = row[0], 1
                    yield row
            return
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            last, stride = last + stride, 2 * stride
