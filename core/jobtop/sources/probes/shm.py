"""The files in /dev/shm, and whether any process holds, opens or names them."""

import contextlib
import heapq
import itertools
import os
import stat
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from jobtop.config.findings import FindingsConfig
from jobtop.patterns import pattern
from jobtop.sample.probes import ShmFile
from jobtop.sources.linux.descriptors import open_under
from jobtop.sources.linux.host import SHM_FOLDER
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB

if TYPE_CHECKING:
    from jobtop.sources.probes.shm_use import Opens

MIN_SIZE = MIB  # smaller files are reported in groups
SMALL_PART = 0.1  # of `shm_size`; every machine has a few small files, which are not worth a search
MAX_ENTRIES = 100_000  # a data set that was copied there can have millions
MAX_FILES = 500  # the largest, and as many groups
CPU_SHARE = 0.001  # reading every process's descriptors and maps may cost this much of a CPU

_MAPPED = pattern(rb" (\d+) +%b/" % SHM_FOLDER.encode())
_START = pattern(r"[A-Za-z]+[_.-](\d+_)?")  # with its maker's pid, as in `torch_4021_`
_SUFFIX = pattern(r"\.[A-Za-z][a-z\d]{0,10}$")


class _Entry(NamedTuple):
    path: str
    inode: int
    size: int
    uid: int
    modified: float
    accessed: float
    changed: float


class Shm:
    def __init__(self, procfs: Procfs, config: FindingsConfig) -> None:
        self._procfs, self._config = procfs, config
        self._files: tuple[ShmFile, ...] = ()
        self._holders: list[int] = []  # at the last scan; asking them first usually spares all the others
        self._members: dict[str, frozenset[str]] = {}  # the paths in each group, by its first
        self._due = 0.0
        self._opens: Opens | None = None

    def files(self, now: float) -> tuple[ShmFile, ...]:
        """The files worth reporting. This can block, since `maps` takes the memory lock of its process."""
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
        groups = {path: self._members[path] for path in unused if path in self._members}
        opened = self._opens.among(unused, groups, now) if self._opens else set()
        return tuple(replace(file, opened=True) if file.path in opened else file for file in self._files)

    def _scan(self) -> tuple[ShmFile, ...]:
        found = list({entry.inode: entry for entry in itertools.islice(_entries(), MAX_ENTRIES)}.values())
        found.sort(key=lambda entry: -entry.size)
        large = [entry for entry in found[:MAX_FILES] if entry.size >= MIN_SIZE]
        if sum(entry.size for entry in found[len(large) :]) < SMALL_PART * self._config.shm_size:
            found = large
        if sum(entry.size for entry in found) < self._config.shm_size:
            return ()
        unheld, denied = self._unheld({entry.inode for entry in found})
        named: set[str] = set()
        if unheld:
            from jobtop.sources.probes.shm_use import named_among

            named = named_among(self._procfs, {e.path: e.uid for e in found if e.inode in unheld})
        files = []
        for entry in found:
            held = entry.inode not in unheld
            # Other users' processes are closed to all but root, and a file's users are mostly its owner's.
            known = held or (os.geteuid() in {0, entry.uid} and entry.uid not in denied)
            files.append(
                ShmFile(
                    entry.path,
                    entry.size,
                    entry.uid,
                    entry.modified,
                    held if known else None,
                    accessed=None if held else entry.accessed,
                    changed=None if held else entry.changed,
                    named=entry.path in named,
                )
            )
        groups = _grouped(files[len(large) :], time.time() - self._config.orphan_after)
        self._members = {
            total.path: paths for total, paths in groups if total.held is False and total.count > 1
        }
        return *files[: len(large)], *(total for total, _ in groups)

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


def _entries() -> Iterator[_Entry]:
    """The files that take space, which for a sparse file is less than its length."""
    folders = [SHM_FOLDER]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(entry.path)
                    path = os.fsencode(entry.path).decode(errors="replace")
                    times = status.st_mtime, status.st_atime, status.st_ctime
                    yield _Entry(path, status.st_ino, status.st_blocks * 512, status.st_uid, *times)


def _grouped(files: list[ShmFile], lately: float) -> list[tuple[ShmFile, frozenset[str]]]:
    """One entry for each group of files that are alike, with their paths, so that a sample stays small."""
    groups: dict[tuple[object, ...], list[ShmFile]] = {}
    for file in files:
        if file.size:
            is_new = max(file.modified, file.accessed or 0) > lately
            groups.setdefault((file.uid, _family(file.path), file.held, file.named, is_new), []).append(file)
    totals = (
        replace(
            group[0],
            size=sum(file.size for file in group),
            modified=max(file.modified for file in group),
            accessed=max(file.accessed or 0 for file in group) or None,
            changed=max(file.changed or 0 for file in group) or None,
            count=len(group),
        )
        for group in groups.values()
    )
    paths = (frozenset(file.path for file in group) for group in groups.values())
    return heapq.nlargest(MAX_FILES, zip(totals, paths, strict=True), key=lambda pair: pair[0].size)


def _family(path: str) -> tuple[str, str]:
    """What the files of one program have in common: a folder, or the start and the suffix of their names."""
    entry, in_folder, _ = path.removeprefix(f"{SHM_FOLDER}/").partition("/")
    if in_folder:
        return entry, "/"
    start, suffix = _START.match(entry), _SUFFIX.search(entry)
    return start[0] if start else "", suffix[0] if suffix else ""
