"""Reads files in folders that other people control: no path leads further than its caller allows."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from jobtop.errors import BadInputError
from jobtop.units import KIB, MIB, format_size

MAX_SIZE = 8 * MIB  # real ones take a few kilobytes; this much parses in seconds
TAIL = 16 * KIB


class UnreadableError(BadInputError):
    """A file cannot be read. The message is the cause, without the path."""


class OutsideLinkError(UnreadableError):
    pass


class Content(NamedTuple):
    data: bytes
    stat: os.stat_result


def cause(error: OSError | UnreadableError) -> str:
    return (error.strerror or str(error)).lower() if isinstance(error, OSError) else str(error)


def hides_content(error: BaseException | None) -> bool:
    """Whether there is a file that could not be read, unlike a torn one or a link that leads nowhere."""
    if isinstance(error, UnreadableError):
        error = error.__context__
    return isinstance(error, OSError) and error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def locate(path: str) -> str:
    """Resolve the folders of a path that a user gave. Links are not trusted from then on."""
    try:
        folder, name = os.path.split(os.path.join(os.getcwd(), path) if path[:1] != "/" else path)
        return os.path.realpath(path) if os.path.isdir(path) else os.path.join(os.path.realpath(folder), name)
    except (OSError, ValueError) as error:  # the working folder is gone, or the path holds a NUL
        raise BadInputError(f"{path}: {error}") from None


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@contextlib.contextmanager
def pinned(path: str, within: str) -> Iterator[str]:
    """A name for what `path` leads to now, which no later change of a link can redirect.

    O_PATH opens nothing, so a FIFO or a device notices nothing.
    """
    descriptor = os.open(path, os.O_PATH)
    try:
        pin = f"/proc/self/fd/{descriptor}"
        if not is_inside(os.readlink(pin), within):
            raise OutsideLinkError("it is a link that leads out of its folder")
        yield pin
    finally:
        os.close(descriptor)


def regular(path: str) -> os.stat_result:
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode):
        raise UnreadableError("it is not a regular file")
    return found


def read(path: str, within: str | None = None) -> Content:
    """A whole file. Raises OSError or UnreadableError."""
    with pinned(path, within or os.path.dirname(path)) as pin:
        found = regular(pin)
        if found.st_size > MAX_SIZE:
            raise UnreadableError(f"skipped: {format_size(found.st_size)} is over {format_size(MAX_SIZE)}")
        return Content(_read_at(pin, 0, found.st_size), found)


def head(path: str, size: int) -> bytes:
    """The start of a file of any size."""
    with pinned(path, os.path.dirname(path)) as pin:
        regular(pin)
        return _read_at(pin, 0, size)


def tail(path: str, within: str) -> Content:
    """The end of a file of any size, from the start of a line."""
    with pinned(path, within) as pin:
        found = regular(pin)
        start = max(found.st_size - TAIL, 0)
        data = _read_at(pin, start, found.st_size - start)
    return Content(data.split(b"\n", 1)[-1] if start else data, found)


def modified(path: str) -> float | None:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return None


def is_missing(path: str) -> bool:
    """Whether a file does not exist, as opposed to one that jobtop may not look at."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _read_at(pin: str, start: int, size: int) -> bytes:
    with open(pin, "rb") as stream:
        stream.seek(start)
        return stream.read(size)
