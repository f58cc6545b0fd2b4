"""Reads an SQLite database that another program writes, without changing it or making that program wait."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TypeVar
from urllib.parse import quote

from jobtop.metadata import files
from jobtop.units import MIB, format_size

HEADER = b"SQLite format 3\0"
MAX_COPY = 512 * MIB
TRIES, PAUSE = 8, 0.02  # a commit takes a few milliseconds
QUERY_SECONDS = 10

T = TypeVar("T")

_guards: weakref.WeakValueDictionary[tuple[int, int], threading.RLock] = weakref.WeakValueDictionary()
_guards_lock = threading.Lock()


class BusyError(files.UnreadableError):
    pass


@contextlib.contextmanager
def guarded(path: str) -> Iterator[None]:
    """Keep jobtop's other threads off a file, since closing it anywhere drops the whole process's locks."""
    stat = files.regular(path)
    with _guards_lock:
        guard = _guards.setdefault((stat.st_dev, stat.st_ino), threading.RLock())
    with guard:
        yield


@contextlib.contextmanager
def connected(path: str, options: str, wait: float = 0) -> Iterator[sqlite3.Connection]:
    uri = f"file:{quote(os.fsencode(path))}?{options}"
    with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=wait, isolation_level=None)) as connection:
        deadline = time.monotonic() + wait + QUERY_SECONDS
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
        connection.text_factory = lambda text: text.decode(errors="replace")
        yield connection


def tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def read(path: str, query: Callable[[sqlite3.Connection], T]) -> T:
    """What a query finds in the last committed state. Raises OSError or UnreadableError."""
    with guarded(path):
        for attempt in range(TRIES):
            before = _state(path)
            # A journal that stays is that of a writer that has died, or stopped, within a commit.
            if attempt < 2 and _is_mid_commit(path):
                time.sleep(PAUSE)
                continue
            try:
                with _snapshot(path) as (connection, isolated):
                    found = query(connection)
                if isolated or _state(path) == before:
                    return found
            except (sqlite3.Error, FileNotFoundError) as error:
                if _state(path) == before:
                    raise files.UnreadableError(f"jobtop cannot judge this store: {error}") from None
            time.sleep(PAUSE)
    raise BusyError("it changed each time that jobtop read it, so something is writing to it")


def written(path: str) -> float:
    """When anything was last written to it."""
    return max(files.modified(name) or 0 for name in (path, f"{path}-wal"))


@contextlib.contextmanager
def _snapshot(path: str) -> Iterator[tuple[sqlite3.Connection, bool]]:
    """A connection, and whether SQLite itself keeps what it reads from changing."""
    logged = _size(f"{path}-wal") > 0
    if logged and _size(f"{path}-shm"):
        with connected(path, "mode=ro&readonly_shm=1", PAUSE) as connection:
            connection.execute("BEGIN")  # no writer waits for a reader of a write-ahead log
            yield connection, True
    elif logged or _is_mid_commit(path):
        # Recovery writes, so it is done on a copy.
        names = [path + end for end in ("", "-wal", "-journal") if _size(path + end)]
        if sum(map(_size, names)) > MAX_COPY:
            raise files.UnreadableError(
                f"it has an unfinished write and is over {format_size(MAX_COPY)}; open it with its tool first"
            )
        with tempfile.TemporaryDirectory(prefix="jobtop-") as folder:
            for name in names:
                with files.pinned(name, os.path.dirname(path)) as pin:
                    files.regular(pin)
                    shutil.copyfile(pin, f"{folder}/store{name.removeprefix(path)}")
            _check_journal(f"{folder}/store-journal")
            with connected(f"{folder}/store", "mode=rw") as connection:
                yield connection, False
    else:
        with connected(path, "immutable=1") as connection:  # takes no lock
            yield connection, False


def _check_journal(journal: str) -> None:
    """Refuse a journal that ends by naming a super-journal, a file anywhere that recovery would delete."""
    if _size(journal) > 8:
        with open(journal, "rb") as stream:
            magic = stream.read(8)
            stream.seek(-8, os.SEEK_END)
            if any(magic) and stream.read() == magic:
                raise files.UnreadableError("it has an unfinished write that spans several databases")


def check_recoverable(path: str) -> None:
    """Raise UnreadableError if opening it for writing would touch files other than its own."""
    _check_journal(f"{path}-journal")


def _is_mid_commit(path: str) -> bool:
    """Whether the file may hold part of a commit. A journal starts with zeros until then."""
    journal = f"{path}-journal"
    if not _size(journal):
        return False
    with contextlib.suppress(FileNotFoundError):
        return any(files.head(journal, 8))
    return False


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0


def _state(path: str) -> tuple[object, ...]:
    stat = os.stat(path)
    return stat.st_ino, stat.st_ctime_ns, stat.st_size, _is_mid_commit(path), _size(f"{path}-wal")
