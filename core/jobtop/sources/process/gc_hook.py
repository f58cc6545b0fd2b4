"""Finds the advertisement of jobtop's GC hook in a process. The process wrote it, so it is not trusted."""

import os
import stat
from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from jobtop.sources.linux.credentials import Credentials

_LINK = "/memfd:jobtop-gc (deleted)"
_MAILBOX_LINK = "/memfd:jobtop-mailbox (deleted)"
_SIZE = 256
_Count = Annotated[int, Meta(ge=0, le=1 << 62)]


class Advertisement(Struct, frozen=True):
    """What a hook publishes about itself. Running jobs carry old hooks, so this format must stay readable."""

    protocol: Literal[1]
    runtime: Literal["Python", "Julia"]
    pid: int  # as the process sees it
    trigger: _Count  # the descriptor of the pipe that the hook reads
    inode: int  # of that pipe
    started: _Count
    finished: _Count
    seconds: Annotated[float, Meta(ge=0)] | None = None  # that the last collection took
    cuda_freed: _Count | None = None  # by it
    deferred: _Count = 0  # requests that came at a bad moment, and must be made again
    mailbox: _Count | None = None  # the descriptor of a memfd for code to run; older hooks have none
    runs: _Count = 0  # times that it has looked there


class Hook:
    """The hook in one process."""

    def __init__(self, folder: str, number: str, owner: Credentials) -> None:
        self._folder, self._number, self._owner = folder, number, owner

    def read(self) -> Advertisement | None:
        """The advertisement, or None if the hook has gone or this is a parent's, which a fork inherits."""
        try:
            with open(self.open_file(_LINK), "rb", buffering=0) as stream:
                advert = msgspec.json.decode(stream.read(_SIZE) or b"", type=Advertisement)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        return advert if advert.pid == self._owner.inner_pid else None

    def open_file(self, wanted: str) -> int:
        """Open its descriptor for reading, if that is still the memfd with this link."""
        return self._reopen(
            self._number, os.O_RDONLY, lambda file, link: stat.S_ISREG(file.st_mode) and link == wanted
        )

    def open_trigger(self, advert: Advertisement) -> int:
        """Open the hook's pipe.

        Raises OSError unless it is an unnamed pipe that the process's own user made.
        """
        pipe = f"pipe:[{advert.inode}]"
        return self._reopen(str(advert.trigger), os.O_WRONLY, lambda _, link: link == pipe)

    def open_mailbox(self, advert: Advertisement) -> int:
        """Open the hook's mailbox. Raises OSError unless it is a memfd that the process's own user made."""
        return self._reopen(
            str(advert.mailbox),
            os.O_RDWR,
            lambda file, link: stat.S_ISREG(file.st_mode) and link == _MAILBOX_LINK,
        )

    def _reopen(self, number: str, mode: int, fits: Callable[[os.stat_result, str], bool]) -> int:
        # O_PATH pins the file without opening it, so the process cannot swap it after the checks.
        pinned = os.open(f"{self._folder}/{number}", os.O_PATH)
        try:
            path, file = f"/proc/self/fd/{pinned}", os.fstat(pinned)
            if file.st_uid != self._owner.uid or not fits(file, os.readlink(path)):
                raise FileNotFoundError(f"descriptor {number} is not the hook's")
            return os.open(path, mode | os.O_NONBLOCK)
        finally:
            os.close(pinned)


def open_memfd(pid: int, name: str, owner: Credentials, root: str = "/proc") -> int:
    """Open for reading a memfd that a process's own user made. Raises OSError if it has none of that name."""
    folder, wanted = f"{root}/{pid}/fd", f"/memfd:{name} (deleted)"
    for number in _linked_to(folder, wanted):
        return Hook(folder, number, owner).open_file(wanted)
    raise FileNotFoundError(wanted)


def _linked_to(folder: str, link: str) -> Iterator[str]:
    for number in os.listdir(folder):
        try:
            if os.readlink(f"{folder}/{number}") == link:
                yield number
        except FileNotFoundError:
            continue


def find_hook(pid: int, owner: Credentials, root: str = "/proc") -> tuple[Hook, Advertisement] | None:
    """A process's hook and its advertisement, if it has one. Raises ProcessLookupError or PermissionError."""
    folder = f"{root}/{pid}/fd"
    try:
        numbers = list(_linked_to(folder, _LINK))
    except FileNotFoundError:
        raise ProcessLookupError(pid) from None
    for number in numbers:
        hook = Hook(folder, number, owner)
        if advert := hook.read():
            return hook, advert
    return None
