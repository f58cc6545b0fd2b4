"""Signs that a file in /dev/shm is in use, although no process holds it just now."""

import contextlib
import ctypes
import os
import re
import struct
import time
from collections.abc import Collection, Iterator, Mapping

from jobtop.sources.linux.descriptors import open_files
from jobtop.sources.linux.host import SHM_FOLDER
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MINUTE

FIRST_WATCH_SECONDS = 1.2  # a command that samples only once would otherwise see no open at all
REMEMBERED_SECONDS = 10 * MINUTE
REST_SECONDS = MINUTE  # for which a group is not watched after an open
MAX_FOLDERS = 2000  # a user has a limited number of watches, which jobs need too
MAX_EVENT_BYTES = 1 << 20  # in one check, since a busy reader never lets the queue run dry
MAX_TEXT = 1 << 17  # of a command line or an environment

_IN_OPEN, _IN_DONT_FOLLOW, _IN_ONESHOT = 0x20, 0x2000000, 0x80000000
_EVENT = struct.Struct("iIII")
# The entry directly in /dev/shm that a path leads to, and whether a pattern such as `part-*` cuts it short.
_ENTRY = re.compile(r"/dev/shm(?![\w.-])/*([^/\0\s'\":,;*?\[{%$)]*)([*?\[{%$])?")
_PAST = re.compile(r"(?<![^\0])OLDPWD=[^\0]*")


class Opens:
    """Watches files with inotify.

    A file's watch fires once between two checks, so a reader pays nothing. A group is watched by its folders.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._paths: dict[int, str] = {}  # by watch
        self._opened: dict[str, float] = {}
        self._groups: Mapping[str, frozenset[str]] = {}
        self._folders: dict[str, set[str]] = {}  # of each group

    def among(self, paths: Collection[str], groups: Mapping[str, frozenset[str]], now: float) -> set[str]:
        """The paths that were opened recently. One that cannot be watched counts as not opened.

        A path in `groups` stands for all its members, and was opened if any of them was.
        """
        if self._descriptor < 0:
            return set()
        self._read(now)
        if groups != self._groups:
            self._groups = groups
            self._folders = {path: set(map(os.path.dirname, members)) for path, members in groups.items()}
        last = self._last_opens(paths)
        awake = [path for path in groups if path not in last or now - last[path] >= REST_SECONDS]
        folders = sorted({folder for path in awake for folder in self._folders[path]})[:MAX_FOLDERS]
        wanted = {path: _IN_ONESHOT for path in paths if path not in groups} | dict.fromkeys(folders, 0)
        unseen = {p for path in paths if path not in last for p in self._folders.get(path, (path,))}
        is_new = bool((unseen & wanted.keys()) - set(self._paths.values()))
        watches = {self._watch(path, flags): path for path, flags in wanted.items()}
        for watch in self._paths.keys() - watches.keys():
            self._libc.inotify_rm_watch(self._descriptor, watch)
        self._paths = {watch: path for watch, path in watches.items() if watch >= 0}
        if is_new and self._paths:
            time.sleep(FIRST_WATCH_SECONDS)
            self._read(now)
        self._opened = {path: at for path, at in self._opened.items() if now - at < REMEMBERED_SECONDS}
        return set(self._last_opens(paths))

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _watch(self, path: str, flags: int) -> int:
        mask = ctypes.c_uint32(_IN_OPEN | _IN_DONT_FOLLOW | flags)
        return int(self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask))

    def _last_opens(self, paths: Collection[str]) -> dict[str, float]:
        each = ((path, self._opened.keys() & self._groups.get(path, {path})) for path in paths)
        return {path: max(self._opened[member] for member in members) for path, members in each if members}

    def _read(self, now: float) -> None:
        try:
            events, offset = os.read(self._descriptor, MAX_EVENT_BYTES), 0
        except BlockingIOError:
            return
        inside = set()
        while offset < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            if mask & _IN_OPEN and (path := self._paths.get(watch)):
                # An event has a name after it when the watch is on the file's folder.
                if name := events[offset - length : offset].rstrip(b"\0"):
                    inside.add(f"{path}/{name.decode(errors='replace')}")
                else:
                    self._opened[path] = now
        for members in self._groups.values():
            self._opened |= dict.fromkeys(inside & members, now)


def named_among(procfs: Procfs, owners: Mapping[str, int]) -> set[str]:
    """The paths that a process names, or whose folder it names or works in. `owners` has each one's uid."""
    by_entry: dict[str, list[str]] = {}
    for path in owners:
        by_entry.setdefault(path.split("/")[3], []).append(path)
    entries: set[str] = set()
    prefixes: set[str] = set()
    inside: set[int] = set()  # the users who have a process at work in /dev/shm itself
    for pid in procfs.pids() - set(procfs.ancestry(os.getpid())):
        with contextlib.suppress(OSError):
            arguments = _text(procfs, pid, "cmdline")
            entries |= by_entry.keys() & {word.lstrip("/") for word in re.split("[\0=]", arguments)}
            for entry, is_pattern in _ENTRY.findall("\0".join((arguments, *_places(procfs, pid)))):
                if entry:
                    (prefixes if is_pattern else entries).add(entry)
            if _works_in_shm(procfs, pid, arguments):
                inside.add(os.stat(f"{procfs.root}/{pid}").st_uid)
    return {
        path
        for entry, paths in by_entry.items()
        for path in paths
        # The objects that libraries share lie there too, and have neither a folder nor a suffix.
        if entry in entries or entry.startswith(tuple(prefixes)) or (owners[path] in inside and "." in path)
    }


def _places(procfs: Procfs, pid: int) -> Iterator[str]:
    """Text in which a process may name a file: its working folder, its environment and its open files."""
    with contextlib.suppress(OSError):
        yield os.readlink(f"{procfs.root}/{pid}/cwd")
        yield _PAST.sub("", _text(procfs, pid, "environ"))
        yield from (path for _, path in open_files(procfs, pid) if path.startswith(SHM_FOLDER))


def _works_in_shm(procfs: Procfs, pid: int, arguments: str) -> bool:
    """Whether a process works in /dev/shm. A shell left there has no operand, and does not count."""
    words = [word.rstrip("/") for word in re.split("[\0=]", arguments)[1:] if word[:1] not in {"", "-"}]
    return SHM_FOLDER in words or (bool(words) and os.readlink(f"{procfs.root}/{pid}/cwd") == SHM_FOLDER)


def _text(procfs: Procfs, pid: int, name: str) -> str:
    return procfs.read(pid, name, MAX_TEXT).decode(errors="replace")
