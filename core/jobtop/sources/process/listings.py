"""Lists a process's threads or its descriptors, or more figures of every process, when a screen asks."""

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

from jobtop.background import in_time
from jobtop.errors import BadInputError, RefusedError
from jobtop.masking import mask_text
from jobtop.on_request import Descriptor, Descriptors, Figures, Threads, ThreadUse
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.descriptors import READ, WRITE, is_open_for, open_files
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.socket_names import socket_names
from jobtop.sources.process.thread_use import wait_of

T = TypeVar("T")

READ_SECONDS = 5
MAX_DESCRIPTORS = 5000
_NICE, _CORE = 16, 36  # among the fields of `stat` that follow the name
_ACCESS: tuple[Literal["", "r", "w", "rw"], ...] = ("", "r", "w", "rw")


def read_threads(process: ProcessId) -> Threads:
    return _read(process, "threads", _threads)


def read_descriptors(process: ProcessId) -> Descriptors:
    return _read(process, "open files", _descriptors)


def read_figures(processes: Iterable[ProcessSample]) -> tuple[Figures, ...]:
    """Read each `stat` afresh, since the sweep skips a process that has not run, and its nice can change."""
    procfs, figures = Procfs(), []
    for sampled in processes:
        with contextlib.suppress(OSError):
            text = procfs.read_stat(sampled.pid)
            figures.append(Figures.of(procfs.parse_stat(sampled.pid, text, sampled), _field(text, _NICE)))
    return tuple(figures)


def _read(process: ProcessId, what: str, reader: Callable[[Procfs, int], T]) -> T:
    procfs, pid = Procfs(), process.pid

    def read() -> T:
        found = reader(procfs, pid)
        if not (now := procfs.current(process)):  # or it is about the pid's next owner
            raise ProcessLookupError(pid)
        if now.state == "zombie":
            raise BadInputError(f"pid {pid} is a zombie: it has ended, and has no {what}")
        return found

    try:
        return in_time(READ_SECONDS, read)
    except ProcessLookupError:
        raise BadInputError(f"pid {pid} has ended") from None
    except PermissionError:
        raise RefusedError(f"only its owner and root may list the {what} of pid {pid}") from None
    except OSError as error:
        why = error.strerror or "the kernel does not answer"
        raise RefusedError(f"the {what} of pid {pid} cannot be listed: {why}") from None


def _threads(procfs: Procfs, pid: int) -> Threads:
    clock, threads = procfs.clock(), []
    for tid in sorted(procfs.threads(pid)):
        with contextlib.suppress(ProcessLookupError):
            text = procfs.read_stat(pid, f"task/{tid}/")
            it = procfs.parse_stat(tid, text, None)
            state = "zombie" if text.rpartition(b") ")[2].startswith(b"Z") else it.state
            wait = wait_of(procfs, pid, tid)
            threads.append(
                ThreadUse(tid, it.start_time, it.name, state, it.cpu_seconds, _field(text, _CORE), wait)
            )
    return Threads(clock, tuple(threads))


def _field(stat: bytes, index: int) -> int:
    return int(stat.rpartition(b")")[2].split()[index])


def _descriptors(procfs: Procfs, pid: int) -> Descriptors:
    """It asks only /proc and never a file's own file system, which may be dead."""
    files = sorted((int(os.path.basename(link)), link, path) for link, path in open_files(procfs, pid))
    has_sockets = any(path.startswith("socket:") for _, _, path in files)
    sockets = socket_names(f"{procfs.root}/{pid}/net") if has_sockets else {}
    listed = []
    for number, link, path in files[:MAX_DESCRIPTORS]:
        kind, target = _describe(path, sockets)
        access = _ACCESS[is_open_for(link, READ) + 2 * is_open_for(link, WRITE)]
        offset = _offset(procfs, pid, number) if kind == "file" else None
        listed.append(Descriptor(number, access, kind, mask_text(target), offset))
    return Descriptors(len(files), tuple(listed))


def _describe(path: str, sockets: dict[int, tuple[str, str]]) -> tuple[str, str]:
    if path.startswith("/"):
        is_device = path.startswith("/dev/") and not path.startswith(("/dev/shm/", "/dev/mqueue/"))
        return "device" if is_device else "file", path
    kind, _, rest = path.partition(":")
    rest = rest.strip("[]")
    if kind == "socket" and rest.isdigit():
        return sockets.get(int(rest), (kind, f"inode {rest}"))
    return (rest, "") if kind == "anon_inode" else (kind, f"inode {rest}")


def _offset(procfs: Procfs, pid: int, number: int) -> int | None:
    try:
        return int(procfs.read(pid, f"fdinfo/{number}", 64).split()[1])
    except (OSError, IndexError, ValueError):
        return None
