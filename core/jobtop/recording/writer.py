"""Writes one part of a recording, and keeps the file's size bounded."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from jobtop.errors import BadInputError, RefusedError
from jobtop.recording.codec import Encoder, Row
from jobtop.recording.downsample import Downsampler
from jobtop.recording.format import (
    CHAIN,
    LEVELS,
    SCHEMA,
    Note,
    Origin,
    check_header,
    lock_for_writing,
    to_json,
)
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot
from jobtop.units import KIB, MIB

# What each level may hold. A part keeps its last two chains at every level regardless: they show its end.
LEVEL_BYTES, BYTES_PER_PROCESS, MAX_LEVEL_BYTES = 2 * MIB, 20 * KIB, 24 * MIB
KEPT_CHAINS = 2
ROW_BYTES = 64  # what SQLite adds to a row, with its index entry
MAX_PARTS = 100  # a pod in a crash loop adds one every few minutes
MAX_NOTES = 2000
BUSY_SECONDS = 2


class Writer:
    def __init__(self, path: str, origin: Origin) -> None:
        """Add a part. Raises BadInputError, or RefusedError if another recorder has the file."""
        self._encoders = [Encoder() for _ in range(LEVELS)]
        self._downsampler = Downsampler()
        self._rows: list[tuple[int, Row]] = []
        self._notes: list[Note] = []
        self._max_processes = 0
        self._sizes: dict[int, int] = {}  # by level, once it has been measured
        with contextlib.ExitStack() as opened:
            try:
                self._open(path, origin, opened)
            except BlockingIOError:
                raise RefusedError(f"another jobtop is already recording to {path}") from None
            except OSError as error:
                raise BadInputError(f"cannot record to {path}: {error.strerror}") from None
            except sqlite3.OperationalError as error:
                raise BadInputError(f"cannot record to {path}: {error}") from None
            except sqlite3.DatabaseError:
                raise BadInputError(f"{path} is damaged, so it is not continued; move it away") from None
            self._opened = opened.pop_all()

    @property
    def processes(self) -> dict[int, ProcessSample]:
        """The processes as of the last sample."""
        return self._encoders[0].processes.by_pid

    @property
    def unsaved(self) -> int:
        return len(self._rows)

    def add(self, sample: Sample, snapshot: Snapshot) -> None:
        self._rows.append((0, self._encoders[0].encode(sample)))
        self._max_processes = max(self._max_processes, len(self.processes))
        for level, whole in self._downsampler.add(sample, snapshot, self.processes):
            encoder = self._encoders[level]
            self._rows.append((level, encoder.encode(encoder.processes.step_to(whole))))

    def note(self, note: Note) -> None:
        self._notes.append(note)

    def save(self, closing: bool = False) -> None:
        """Write what has been added, in one transaction. After a sqlite3.Error, it can be called again."""
        database = self._database
        with self._transaction():
            database.executemany(
                "INSERT INTO samples (part, level, clock, step, crc, data) VALUES (?, ?, ?, ?, ?, ?)",
                [(self._part, level, *row) for level, row in self._rows],
            )
            for level, row in self._rows:
                if level in self._sizes:
                    self._sizes[level] += len(row.data) + ROW_BYTES
            for level in {level for level, row in self._rows if row.step == 0}:
                self._prune(level)
            if self._notes:
                self._save_notes()
            if closing:
                database.execute("UPDATE parts SET closed = 1 WHERE id = ?", (self._part,))
        self._rows, self._notes = [], []

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._database.execute("PRAGMA journal_mode = DELETE")  # removes the journal
        self._opened.close()

    def _open(self, path: str, origin: Origin, opened: contextlib.ExitStack) -> None:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY, 0o600)
        opened.callback(os.close, descriptor)
        found = os.fstat(descriptor)
        if found.st_size or not os.path.isfile(path):
            check_header(descriptor, path)
        # The owner of a new file need not be its maker: NFS maps root to nobody.
        if found.st_uid != os.geteuid() and (found.st_size or found.st_mode & 0o077):
            raise BadInputError(f"{path} belongs to another user, and a recording is private to its owner")
        lock_for_writing(descriptor)
        with contextlib.suppress(PermissionError):  # some file systems have no modes
            os.fchmod(descriptor, 0o600)
        self._database = database = sqlite3.connect(
            Path(path).absolute(), timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        opened.callback(database.close)
        # A rollback journal works on NFS. It survives any death of this process even without fsync, which
        # would cost more than all the rest.
        database.executescript(
            "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = OFF; PRAGMA cache_size = -256"
        )
        with self._transaction():
            if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                for statement in SCHEMA:
                    database.execute(statement)
            elif check_header(descriptor, path):
                raise sqlite3.DatabaseError
            added = database.execute("INSERT INTO parts (origin, closed) VALUES (?, 0)", (to_json(origin),))
            self._part = added.lastrowid or 0
            self._drop_old_parts()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._database.execute("COMMIT")
        except BaseException:
            self._sizes = {}
            self._database.rollback()
            raise

    def _save_notes(self) -> None:
        database = self._database
        notes = [(self._part, to_json(note)) for note in self._notes]
        database.executemany("INSERT INTO notes (part, note) VALUES (?, ?)", notes)
        database.execute("DELETE FROM notes WHERE id <= (SELECT max(id) FROM notes) - ?", (MAX_NOTES,))

    def _drop_old_parts(self) -> None:
        last = self._part - MAX_PARTS
        for level in range(LEVELS):
            self._database.execute("DELETE FROM samples WHERE level = ? AND part <= ?", (level, last))
        self._database.execute("DELETE FROM notes WHERE part <= ?", (last,))
        self._database.execute("DELETE FROM parts WHERE id <= ?", (last,))

    def _prune(self, level: int) -> None:
        """Drop the oldest chains until the level fits. The level above has summed them up."""
        budget = min(LEVEL_BYTES + BYTES_PER_PROCESS * self._max_processes, MAX_LEVEL_BYTES)
        if level not in self._sizes:
            self._sizes[level] = self._size("level = ?", level)
        if self._sizes[level] <= budget:
            return
        for (part,) in self._database.execute("SELECT id FROM parts ORDER BY id").fetchall():
            while self._sizes[level] > budget and (end := self._end_of_spare_chain(level, part)):
                chain = "level = ? AND part = ? AND clock <= ?"
                self._sizes[level] -= self._size(chain, level, part, end)
                self._database.execute(f"DELETE FROM samples WHERE {chain}", (level, part, end))

    def _end_of_spare_chain(self, level: int, part: int) -> float | None:
        query = "SELECT clock FROM samples WHERE level = ? AND part = ? ORDER BY clock LIMIT ?"
        enough = (KEPT_CHAINS + 1) * CHAIN
        clocks = self._database.execute(query, (level, part, enough)).fetchall()
        return float(clocks[CHAIN - 1][0]) if len(clocks) == enough else None

    def _size(self, condition: str, *values: float) -> int:
        query = f"SELECT total(length(data) + {ROW_BYTES}) FROM samples WHERE {condition}"
        return int(self._database.execute(query, values).fetchone()[0])
