"""Changes some runs of a store under the store's own lock, and nothing else in it."""

import contextlib
import json
import os
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack

from msgspec import Struct

from jobtop.actions.reset import atomic_file
from jobtop.errors import RefusedError
from jobtop.metadata import files
from jobtop.metadata.stores import database, journal, journal_lock, schemas
from jobtop.metadata.stores.run import Run


class Row(Struct, frozen=True):
    """What a reset does to one run. A backup holds these, so they are a stored format."""

    key: str | int
    name: str
    old: dict[str, str | int | None]
    new: dict[str, str | int | None]
    offset: int | None = None  # in a journal, where its line starts
    line: str | None = None


class Database:
    """An SQLite store, within one transaction or one read."""

    def __init__(self, connection: sqlite3.Connection, format: str) -> None:
        self._connection, self._schema = connection, schemas.SCHEMAS[format]

    def runs(self, now: float) -> list[Run]:
        return self._schema.runs(self._connection, now)

    def rows(self, runs: list[Run]) -> list[Row]:
        return [Row(run.key, run.name, dict(run.old), dict(run.new)) for run in runs]

    def is_reset(self, row: Row) -> bool:
        schema = self._schema
        query = f"SELECT {', '.join(schema.columns)} FROM {schema.table} WHERE {schema.key} = ?"
        found = self._connection.execute(query, (row.key,)).fetchone()
        return bool(found == tuple(map(row.new.get, schema.columns)))

    def write(self, rows: list[Row], undo: bool) -> None:
        schema = self._schema
        columns = ", ".join(f"{column} = ?" for column in schema.columns)
        self._connection.executemany(
            f"UPDATE {schema.table} SET {columns} WHERE {schema.key} = ?",
            [(*map((row.old if undo else row.new).get, schema.columns), row.key) for row in rows],
        )
        self._connection.execute("COMMIT")


class Journal:
    """An Optuna journal. Its readers remember byte offsets, so no line is ever moved or removed."""

    _FAILED, _RUNNING = (f'"state":{state}'.encode() for state in (journal.FAIL, journal.RUNNING))

    def __init__(self, path: str, descriptor: int) -> None:
        self._path, self._descriptor = path, descriptor

    def runs(self, now: float) -> list[Run]:
        return journal.runs(self._path, now)

    def rows(self, runs: list[Run]) -> list[Row]:
        offset, rows, worker = self.size(), [], f"jobtop-{secrets.token_hex(8)}"
        if os.pread(self._descriptor, 1, offset - 1) != b"\n":
            raise RefusedError(f"{self._path} ends in a torn line, after which Optuna could read nothing")
        for run in runs:
            ended = run.new["datetime_complete"]
            step = {"op_code": journal.SET_STATE, "worker_id": worker, "trial_id": run.key}
            step |= {
                "state": journal.FAIL,
                "values": None,
                "datetime_complete": ended,
                "datetime_start": ended,
            }
            line = json.dumps(step, separators=(",", ":")) + "\n"
            rows.append(Row(run.key, run.name, dict(run.old), dict(run.new), offset, line))
            offset += len(line)
        return rows

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def is_reset(self, row: Row) -> bool:
        line = (row.line or "").encode()
        at = row.offset or 0
        return (
            self._FAILED in line
            and 0 < at < self.size()
            and os.pread(self._descriptor, len(line), at) == line
        )

    def write(self, rows: list[Row], undo: bool) -> None:
        if undo:
            # No later line can reopen a finished trial, so one digit makes this one say RUNNING again.
            for row in rows:
                at = (row.offset or 0) + (row.line or "").encode().index(self._FAILED)
                os.pwrite(self._descriptor, self._RUNNING, at)
        else:
            self._append("".join(row.line or "" for row in rows).encode())
        os.fsync(self._descriptor)

    def _append(self, data: bytes) -> None:
        size = self.size()
        descriptor = os.open(f"/proc/self/fd/{self._descriptor}", os.O_WRONLY | os.O_APPEND)
        try:
            if (count := os.write(descriptor, data)) < len(data):
                if self.size() == size + count:
                    os.ftruncate(descriptor, size)
                raise files.UnreadableError("there is no space left for it")
        finally:
            os.close(descriptor)


def still_reset(path: str, format: str, rows: list[Row]) -> list[Row]:
    """The rows that are as a reset left them. This takes no lock."""
    if format != journal.FORMAT:
        return database.read(path, lambda found: list(filter(Database(found, format).is_reset, rows)))
    with files.pinned(path, os.path.dirname(path)) as pin, open(pin, "rb") as stream:
        return list(filter(Journal(path, stream.fileno()).is_reset, rows))


@contextlib.contextmanager
def locked(stack: ExitStack, path: str, format: str) -> Iterator[Database | Journal]:
    """The store, with its tool's other writers kept waiting."""
    name = os.path.join(atomic_file.pin_folder(stack, path), os.path.basename(path))
    if format == journal.FORMAT:
        with _journal_lock(name, path):
            descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            yield Journal(path, descriptor)
        return
    try:
        with database.guarded(path):
            database.check_recoverable(name)
            with database.connected(name, "mode=rw", atomic_file.LOCK_WAIT) as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield Database(connection, format)
    except sqlite3.Error as error:
        raise RefusedError(f"{path} was not changed: {error}") from None


@contextlib.contextmanager
def _journal_lock(name: str, path: str) -> Iterator[None]:
    """Take the lock as Optuna does. A link also keeps out the workers that lock with an empty file."""
    lock, deadline = name + journal_lock.SUFFIX, time.monotonic() + atomic_file.LOCK_WAIT
    while True:
        with contextlib.suppress(FileExistsError):
            os.symlink(os.path.basename(path), lock)
            break
        if time.monotonic() > deadline:
            raise RefusedError(
                f"{path}{journal_lock.SUFFIX} is held, so nothing was changed; if it is stale, reset it first"
            )
        time.sleep(0.02)
    taken = os.lstat(lock)
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):  # a worker takes away a lock that is held for too long
            now = os.lstat(lock)
            if (now.st_ino, now.st_ctime_ns) == (taken.st_ino, taken.st_ctime_ns):
                os.unlink(lock)
