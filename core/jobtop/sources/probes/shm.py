"""The large files in /dev/shm, and whether any process holds, opens or names them."""

import contextlib
import heapq
import itertools
import os
import re
import stat
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobtop.sample import ShmFile
from jobtop.sources.linux.descriptors import open_under
from jobtop.sources.linux.host import SHM_FOLDER
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB

if TYPE_CHECKING:
    from jobtop.sources.probes.shm_use import Opens

MIN_SIZE = MIB
MAX_ENTRIES = 20_000  # a data set that was copied there can have millions
MAX_FILES = 500  # the largest
CPU_SHARE = 0.001  # reading every process's descriptors and maps may cost this much of a CPU

_MAPPED = re.compile(rb" (\d+) +%b/" % SHM_FOLDER.encode())


class Shm:
    def __init__(self, procfs: Procfs, min_total: int) -> None:
        self._procfs, self._min_total = procfs, min_total
        self._files: tuple[ShmFile, ...] = ()
        self._holders: list[int] = []  # at the last scan; asking them first usually spares all the others
        self._due = 0.0
        self._opens: Opens | None = None

    def files(self, now: float) -> tuple[ShmFile, ...]:
        """The large files. This can block, since `maps` takes the memory lock of its process."""
        if now >= self._due:
            started = time.thread_time()
            self._files = self._scan()
            self._due = now + (time.thread_time() - started) / CPU_SHARE
        else:
            self._files = tuple(file for file in self._files if os.path.lexists(file.path))
        return self._with_opens(now)

    def close(self) -> None:
        if self._opens:
            self._opens.close()

    def _with_opens(self, now: float) -> tuple[ShmFile, ...]:
        unused = [file.path for file in self._files if file.held is False and not file.named]
        if unused and not self._opens:
            from jobtop.sources.probes import shm_use

            self._opens = shm_use.Opens()
        opened = self._opens.among(unused, now) if self._opens else set()
        return tuple(replace(file, opened=True) if file.path in opened else file for file in self._files)

    def _scan(self) -> tuple[ShmFile, ...]:
        found = (entry for entry in itertools.islice(_entries(), MAX_ENTRIES) if _size(entry[1]) >= MIN_SIZE)
        by_inode = {status.st_ino: (path, status) for path, status in found}
        large = heapq.nlargest(MAX_FILES, by_inode.values(), key=lambda entry: _size(entry[1]))
        if sum(_size(status) for _, status in large) < self._min_total:
            return ()
        unheld, denied = self._unheld({status.st_ino for _, status in large})
        named: set[str] = set()
        if unheld:
            from jobtop.sources.probes.shm_use import named_among

            owners = {path: status.st_uid for path, status in large if status.st_ino in unheld}
            named = named_among(self._procfs, owners)
        files = []
        for path, status in large:
            held = status.st_ino not in unheld
            # Other users' processes are closed to all but root, and a file's users are mostly its owner's.
            known = held or (os.geteuid() in {0, status.st_uid} and status.st_uid not in denied)
            files.append(
                ShmFile(
                    path,
                    _size(status),
                    status.st_uid,
                    status.st_mtime,
                    held if known else None,
                    accessed=None if held else status.st_atime,
                    changed=None if held else status.st_ctime,
                    named=path in named,
                )
            )
        return tuple(files)

    def _unheld(self, inodes: set[int]) -> tuple[set[int], set[int]]:
        """The inodes that no process holds, and the users who have a process that could not be read."""
        denied, holders = set(), []
        for pid in dict.fromkeys([*self._holders, *self._procfs.pids()]):
            if not inodes:
                break
            try:
                if held := inodes & self._held_by(pid):
                    inodes -= held
                    holders.append(pid)
            except PermissionError:
                with contextlib.suppress(FileNotFoundError):
                    denied.add(os.stat(f"{self._procfs.root}/{pid}/fd").st_uid)
            except (FileNotFoundError, ProcessLookupError):
                continue
        self._holders = holders
        return inodes, denied

    def _held_by(self, pid: int) -> set[int]:
        held = set()
        for link in open_under(self._procfs, pid, f"{SHM_FOLDER}/"):
            with contextlib.suppress(FileNotFoundError):
                held.add(os.stat(link).st_ino)
        maps = self._maps(pid)
        if not maps and (thread := self._procfs.live_thread(pid)):
            maps = self._maps(thread)
        return held | set(map(int, _MAPPED.findall(maps)))

    def _maps(self, pid: int) -> bytes:
        with open(f"{self._procfs.root}/{pid}/maps", "rb") as maps:
            return maps.read()


def _entries() -> Iterator[tuple[str, os.stat_result]]:
    folders = [SHM_FOLDER]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(entry.path)
                    yield os.fsencode(entry.path).decode(errors="replace"), status


def _size(status: os.stat_result) -> int:
    """The space that a file takes, which for a sparse file is less than its length."""
    return status.st_blocks * 512
