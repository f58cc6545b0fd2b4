"""Reads one process through psutil, off the tick. Each read may block, and raises OSError.

psutil takes about 30 ms to import, so the first read imports it. It does not check the start time on a read:
a caller that acts on an answer must check afterwards that the pid is still the same process's.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from jobtop.sources.linux.procfs import Procfs

if TYPE_CHECKING:
    import psutil

T = TypeVar("T")


def command_line(pid: int) -> list[str]:
    """The arguments, unmasked. A title that the process has given itself is split at its spaces."""
    return _read(pid, lambda process: process.cmdline())


def environment(pid: int) -> dict[str, str]:
    """The environment that it was started with. It holds secrets, so no sample keeps it."""
    return _read(pid, lambda process: process.environ())


def working_folder(pid: int) -> str:
    """The path of its working folder, even if that has been deleted."""
    if not (folder := _read(pid, lambda process: process.cwd())):
        raise ProcessLookupError(pid)
    return folder


def real_uid(pid: int) -> int:
    return _read(pid, lambda process: process.uids().real)


def _read(pid: int, read: Callable[["psutil.Process"], T]) -> T:
    import psutil

    try:
        process = psutil.Process(pid)
        # psutil takes a process whose main thread has ended for a zombie. Any other thread answers for it.
        if process.status() == psutil.STATUS_ZOMBIE:
            if not (thread := Procfs().live_thread(pid)):
                raise ProcessLookupError(pid)
            process = psutil.Process(thread)
        return read(process)
    except psutil.AccessDenied:
        raise PermissionError(pid) from None
    except psutil.NoSuchProcess:
        raise ProcessLookupError(pid) from None
