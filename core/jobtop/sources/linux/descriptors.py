"""The files that a process has open."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable, Iterator

from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.procfs import Procfs

_GPU_DEVICES = ("/dev/nvidia-uvm", *(f"/dev/nvidia{digit}" for digit in range(10)))

READ, WRITE = stat.S_IRUSR, stat.S_IWUSR


class Holders:
    """Which processes hold each unnamed pipe and each socket, among those that have been added."""

    def __init__(self) -> None:
        self._links: dict[str, list[tuple[int, str]]] = {}

    def add(self, pid: int, files: Iterable[tuple[str, str]]) -> None:
        """Add a process with its `open_files`."""
        for link, path in files:
            if path.startswith(("pipe:", "socket:")):
                self._links.setdefault(path, []).append((pid, link))

    def of(self, path: str, access: int = READ | WRITE) -> set[int]:
        """The pids that have it open with this access."""
        return {pid for pid, link in self._links.get(path, ()) if is_open_for(link, access)}


def open_files(procfs: Procfs, pid: int) -> Iterator[tuple[str, str]]:
    """Each link in its `fd` folder, with the path that it shows. Raises PermissionError if they are denied.

    It reads the links alone, since asking about a file on a dead mount would hang.
    """
    folder = f"{procfs.root}/{pid}/fd"
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        names = os.listdir(folder)
        if not names and (thread := procfs.live_thread(pid)):  # its main thread has ended
            names = os.listdir(folder := f"{procfs.root}/{thread}/fd")
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                yield f"{folder}/{name}", os.readlink(f"{folder}/{name}")


def open_under(procfs: Procfs, pid: int, prefix: str | tuple[str, ...]) -> Iterator[str]:
    """The links whose paths start with `prefix`."""
    return (link for link, path in open_files(procfs, pid) if path.startswith(prefix))


def is_open_for(link: str, access: int) -> bool:
    """Whether a descriptor is open to READ or to WRITE, which the mode of its link says."""
    try:
        return bool(os.lstat(link).st_mode & access)
    except OSError:
        return False


def is_standard_stream(link: str) -> bool:
    return link.endswith(("/0", "/1", "/2"))


def gpu_holders_among(procfs: Procfs, processes: Iterable[ProcessId]) -> tuple[ProcessId, ...]:
    holders = []
    for process in processes:
        with contextlib.suppress(PermissionError):
            if any(open_under(procfs, process.pid, _GPU_DEVICES)):
                holders.append(process)
    return tuple(holders)


def without_pipe_to_parent(procfs: Procfs, processes: Iterable[ProcessSample]) -> tuple[ProcessId, ...]:
    """The processes that have pipes and share none with their parent, as multiprocessing's children do."""
    found, pipes_of = [], functools.cache(functools.partial(_pipes, procfs))
    for process in processes:
        with contextlib.suppress(PermissionError):
            if (pipes := pipes_of(process.pid)) and pipes.isdisjoint(pipes_of(process.ppid)):
                found.append(process.id)
    return tuple(found)


def _pipes(procfs: Procfs, pid: int) -> set[str]:
    """A process's pipes, without its standard streams, which any ancestor may have handed down."""
    others = (path for link, path in open_files(procfs, pid) if not is_standard_stream(link))
    return {path for path in others if path.startswith("pipe:")}
