"""Reads the memory and pids controllers of cgroup v1 or v2. What cannot be read is unknown."""

import functools
import os
from collections.abc import Iterable
from typing import NamedTuple

from jobtop.cgroup_paths import is_within, lineage
from jobtop.sample.tick import CgroupSample
from jobtop.sources.linux.cgroup_schedule import FEW, Schedule
from jobtop.sources.linux.host import lazily_freed, paging, stalled_percent
from jobtop.sources.linux.mounts import mounts_of_init, read_mounts
from jobtop.sources.linux.procfs import UNLIMITED, Procfs, read_file
from jobtop.sources.round_robin import RoundRobin

LIMITS_SECONDS = 25  # between checks of an idle cgroup's limit, which costs a fraction of a whole read
_V2_KERNEL = (b"slab_unreclaimable", b"pagetables", b"kernel_stack", b"sock")


class Usage(NamedTuple):
    """All that is charged to a cgroup, page cache included."""

    now: int
    peak: int


def membership(procfs: Procfs, pid: int, folder: str = "") -> tuple[str | None, str | None]:
    """A process's memory cgroup, and its deepest cgroup in any hierarchy."""
    return cgroups_of(procfs, pid, folder)[:2]


def cgroups_of(procfs: Procfs, pid: int, folder: str = "") -> tuple[str | None, str | None, str | None]:
    """A process's `membership`, and its cgroup in the hierarchy of pids.max."""
    try:
        return _parse_membership(procfs.read(pid, f"{folder}cgroup"))
    except (ProcessLookupError, PermissionError):
        return None, None, None


def may_have_been_throttled(procfs: Procfs, pid: int) -> bool:
    """Whether a CPU quota may ever have paused a process's cgroup or one above it."""
    paths = paths_by_controller(procfs.read(pid, "cgroup"))
    v1, path = "cpu" in paths, paths.get("cpu", paths.get("", "/"))
    for mount in read_mounts(procfs.root):
        has_cpu = mount.kind == "cgroup" and "cpu" in mount.options if v1 else mount.kind == "cgroup2"
        if has_cpu and is_within(path, mount.root) and "/../" not in f"{path}/":
            visible = (above[len(mount.root) :] for above in lineage(path) if is_within(above, mount.root))
            return any(_finite(_table(f"{mount.point}/{p}/cpu.stat").get(b"nr_throttled")) for p in visible)
    return True


def paths_by_controller(text: bytes) -> dict[str, str]:
    paths: dict[str, str] = {}
    for line in filter(None, os.fsdecode(text).split("\n")):  # a name may hold any other line break
        controllers, _, path = line.partition(":")[2].partition(":")
        paths |= dict.fromkeys(controllers.split(","), path.removesuffix(" (deleted)"))
    return paths


@functools.lru_cache(maxsize=1024)
def _parse_membership(text: bytes) -> tuple[str | None, str | None, str | None]:
    paths = paths_by_controller(text)
    memory = paths.get("memory", paths.get(""))
    deepest = max([memory or "/", *paths.values()], key=lambda path: len(lineage(path)))
    return _readable(memory), deepest, _readable(paths.get("pids", paths.get("")))


def _readable(path: str | None) -> str | None:
    """A path with `..` lies outside jobtop's cgroup namespace: it still names a pod, but cannot be read."""
    return None if path is None or "/../" in f"{path}/" else path


class Cgroups:
    def __init__(self, proc: str = "/proc") -> None:
        self._proc = proc
        self._v1, self._root, self._mount = _find_mount(proc)
        self._samples: dict[str, CgroupSample | None] = {}
        self._schedule = Schedule()
        self._limits_round = RoundRobin(self._samples.keys, LIMITS_SECONDS)

    @property
    def version(self) -> int | None:
        return None if self._mount is None else 1 if self._v1 else 2

    def sample(
        self,
        now: float,
        used: Iterable[str],
        active: Iterable[str],
        swap: bool,
        woken: Iterable[str] = (),
        *,
        kills_known: bool = False,
    ) -> tuple[CgroupSample, ...]:
        """The cgroups in `used` with their ancestors. One that has not changed stays the same object.

        With `kills_known`, no OOM kill has happened since the last call. Among many cgroups, those with room
        then keep their counts of kills, and their limits until the slow round checks those.
        """
        due, gone = self._schedule.due(now, used, active, woken)
        for path in gone:
            del self._samples[path]
        is_crowded = len(self._samples) > FEW
        for path in due:
            known = self._samples.get(path) if is_crowded and kills_known else None
            self._store(path, self.read(path, swap, known if known and _has_room(known) else None))
        for path in filter(self._has_new_limit, self._limits_round.due(now)):
            self._store(path, self.read(path, swap))
        return tuple(filter(None, self._samples.values()))

    def with_new_kills(self) -> set[str]:
        """The cgroups whose count of OOM kills is no longer that of their last sample."""
        return {
            path
            for path, known in self._samples.items()
            if known and known.oom_kills != self._oom_kills(self._folder(path))
        }

    def lowest_limit(self, pid: int) -> int | None:
        """The lowest memory limit on a process's cgroup and its ancestors."""
        cgroup = membership(Procfs(self._proc), pid)[0]
        samples = [self.read(path, swap=False) for path in (lineage(cgroup) if cgroup else ())]
        return min((sample.limit for sample in samples if sample and sample.limit), default=None)

    def read(self, path: str, swap: bool, known: CgroupSample | None = None) -> CgroupSample | None:
        """One cgroup, or None if it is hidden or gone, lacks the controller, or is the machine's root.

        Its limit and its count of OOM kills are taken from `known`, if that is given.
        """
        if not (folder := self._folder(path)):
            return None
        return (self._read_v1 if self._v1 else self._read_v2)(path, folder, swap, known)

    def usage(self, path: str) -> Usage | None:
        """A cgroup's current and peak usage, or None where `read` gives none and on v2 before Linux 5.19."""
        if not (folder := self._folder(path)):
            return None
        names = ("usage_in_bytes", "max_usage_in_bytes") if self._v1 else ("current", "peak")
        now, peak = (_number(f"{folder}/memory.{name}") for name in names)
        return Usage(now, peak) if now is not None and peak else None

    def sees(self, path: str) -> bool:
        """Whether a cgroup lies in the part of the hierarchy that is mounted."""
        return self._mount is not None and self._root in lineage(path)

    def _store(self, path: str, sample: CgroupSample | None) -> None:
        if sample != self._samples.setdefault(path, sample):
            self._samples[path] = sample

    def _has_new_limit(self, path: str) -> bool:
        if path not in self._samples or not (folder := self._folder(path)):
            return False
        known = self._samples[path] or CgroupSample(path)
        if self._v1:
            return _number(f"{folder}/memory.limit_in_bytes") != known.limit
        return (_number(f"{folder}/memory.max"), _number(f"{folder}/memory.high")) != (
            known.limit,
            known.high,
        )

    def _oom_kills(self, folder: str | None) -> int | None:
        return _finite(_table(f"{folder}/memory.{'oom_control' if self._v1 else 'events'}").get(b"oom_kill"))

    def _folder(self, path: str) -> str | None:
        if self._mount is None or self._root not in lineage(path):
            return None
        folder = f"{self._mount}/{path[len(self._root) :].lstrip('/')}"
        return (
            None if self._v1 and path == self._root and os.path.exists(f"{folder}/release_agent") else folder
        )

    def _read_v1(self, path: str, folder: str, swap: bool, known: CgroupSample | None) -> CgroupSample | None:
        stat = _table(f"{folder}/memory.stat")
        limit = known.limit if known and stat else _number(f"{folder}/memory.limit_in_bytes")
        if not stat and limit is None:
            return None
        if path == self._root:  # its ancestors are out of sight, but their limits still bind
            limit = _finite(stat.get(b"hierarchical_memory_limit")) or limit
        swap_limit = with_swap = None
        if swap:
            with_swap = _finite(stat.get(b"hierarchical_memsw_limit"))
            swap_limit = max(0, with_swap - limit) if with_swap and limit else None
            swap_limit = 0 if _number(f"{folder}/memory.swappiness") == 0 else swap_limit
        held, heap, shared, cache, lazy = _split(stat, b"total_rss", b"total_cache", b"total_")
        refaulted, major_faults = paging(stat, b"total_") if limit else (None, None)
        return CgroupSample(
            path,
            limit=limit,
            held=held,
            heap=heap,
            shared=shared,
            cache=cache,
            swap=int(stat.get(b"total_swap", 0)),
            swap_limit=swap_limit,
            oom_kills=known.oom_kills if known else self._oom_kills(folder),
            lazy=lazy,
            combined_limit=with_swap,
            refaulted=refaulted,
            major_faults=major_faults,
        )

    def _read_v2(self, path: str, folder: str, swap: bool, known: CgroupSample | None) -> CgroupSample | None:
        if path == self._root and not os.path.exists(f"{folder}/memory.max"):
            return None
        stat = _table(f"{folder}/memory.stat")
        limit = known.limit if known and stat else _number(f"{folder}/memory.max")
        if not stat and limit is None:
            return None
        events, high = (
            ({}, None) if known else (_table(f"{folder}/memory.events"), _number(f"{folder}/memory.high"))
        )
        swap_limit = None
        if swap:
            never = _number(f"{self._proc}/sys/vm/swappiness") == 0
            swap_limit = 0 if never else _number(f"{folder}/memory.swap.max")
        held, heap, shared, cache, lazy = _split(stat, b"anon", b"file", b"")
        refaulted, major_faults = paging(stat) if limit or high else (None, None)
        return CgroupSample(
            path,
            limit=limit,
            high=high,
            held=None if held is None else held + sum(int(stat.get(key, 0)) for key in _V2_KERNEL),
            heap=heap,
            shared=shared,
            cache=cache,
            swap=(swap and _number(f"{folder}/memory.swap.current")) or 0,
            swap_limit=swap_limit,
            throttles=known.throttles if known else _finite(events.get(b"high")),
            stalled_percent=stalled_percent(f"{folder}/memory.pressure") if limit or high else None,
            oom_kills=known.oom_kills if known else _finite(events.get(b"oom_kill")),
            lazy=lazy,
            refaulted=refaulted,
            major_faults=major_faults,
        )


class PidsController:
    """Reads the figures of pids.max. Each is None if the cgroup is hidden or gone, or has no such limit."""

    def __init__(self, proc: str = "/proc") -> None:
        _, self._root, self._mount = _find_mount(proc, "pids")

    def limit(self, path: str) -> int | None:
        return _number(self._file(path, "max"))

    def current(self, path: str) -> int | None:
        return _number(self._file(path, "current"))

    def refused(self, path: str) -> int | None:
        return _finite(_table(self._file(path, "events")).get(b"max"))

    def _file(self, path: str, name: str) -> str:
        visible = self._mount and is_within(path, self._root)
        return f"{self._mount}/{path[len(self._root) :]}/pids.{name}" if visible else ""


def _has_room(cgroup: CgroupSample) -> bool:
    """Whether it is far from its limit, and has no count of kills that making it anew would reset."""
    is_far = cgroup.limit is None or (cgroup.held or 0) < cgroup.limit / 2
    return is_far and cgroup.high is None and not cgroup.oom_kills


def _split(
    stat: dict[bytes, bytes], heap_key: bytes, file_key: bytes, prefix: bytes
) -> tuple[int, int, int, int, int] | tuple[None, None, None, None, int]:
    """Held, heap, shared memory, cache and lazily freed pages, from one read so that they add up."""
    if heap_key not in stat:
        return None, None, None, None, 0
    heap, files = int(stat[heap_key]), int(stat.get(file_key, 0))
    shared, active, inactive, locked = (
        int(stat.get(prefix + key, 0)) for key in (b"shmem", b"active_file", b"inactive_file", b"unevictable")
    )
    locked_files = min(locked, max(0, files - shared - active - inactive))
    lazy = lazily_freed(heap, active + inactive, files - shared) if file_key in stat else 0
    return heap - lazy + shared + locked_files, heap - lazy, shared, active + inactive - lazy, lazy


def _find_mount(proc: str, controller: str = "memory") -> tuple[bool, str, str | None]:
    """Whether a controller is on v1, the cgroup at its mount point, and that mount point."""
    mounts = [
        (mount.kind == "cgroup", mount.root, mount.point)
        for mount in [*read_mounts(proc), *mounts_of_init(proc)]
        if mount.kind == "cgroup2" or (mount.kind == "cgroup" and controller in mount.options)
    ]
    # On a hybrid host v1 has the controller. Of several mounts, take the one that shows the most.
    reachable = [mount for mount in mounts if not mount[1].startswith("/..")]
    return min(reachable, key=lambda mount: (not mount[0], len(mount[1])), default=(False, "/", None))


def _finite(text: bytes | None) -> int | None:
    return int(text) if text and text.isdigit() and int(text) < UNLIMITED else None


def _number(file: str) -> int | None:
    try:
        return _finite(read_file(file).strip())
    except OSError:
        return None


def _table(file: str) -> dict[bytes, bytes]:
    try:
        words = read_file(file).split()
    except OSError:
        return {}
    return dict(zip(words[::2], words[1::2], strict=False))
