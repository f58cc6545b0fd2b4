"""Finds the processes that may own a file. Each fact is read once, and only if it is needed."""

import contextlib
import os
import re
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from jobtop.background import Background, within
from jobtop.metadata import locks
from jobtop.metadata.files import is_inside
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux import visibility
from jobtop.sources.linux.descriptors import WRITE, is_open_for, open_files
from jobtop.sources.linux.mounts import Mount, read_mounts
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import info

# Any other kind may be shared with other machines, which is the safe thing to assume.
LOCAL = frozenset({"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
TIMEOUT = 5  # seconds for the command lines of all Python processes
EXPORTS = "/var/lib/nfs/etab"  # what this machine's NFS server offers
USUAL_PID_MAX, HIGHEST_PID_MAX = 1 << 15, 1 << 22
PROMPTLY = 60  # seconds

_PIDS = re.compile(rb"\nNSpid:\t\d+((?:\t\d+)+)\n")
_FORKS = re.compile(rb"\nprocesses ([1-9]\d*)")


class Python(NamedTuple):
    """A running Python process."""

    process: ProcessSample
    uid: int
    folder: str
    arguments: tuple[str, ...]

    @property
    def id(self) -> ProcessId:
        return self.process.id

    def may_run_as_module(self, script: str) -> bool:
        """Whether it may run the script as `python -m a.b`, where no argument names the script's file."""
        modules = (name.replace(".", "/") for flag, name in pairwise(self.arguments) if flag == "-m")
        return any(script.endswith((f"/{module}.py", f"/{module}/__main__.py")) for module in modules)


class ProcessIndex:
    def __init__(self, procfs: Procfs | None = None) -> None:
        self.procfs = procfs or Procfs()

    def is_named(self, host: str) -> bool:
        """Whether a host name is this machine's.

        `node7` and `node7.example.org` are one host, but two domains are not.
        """
        theirs, ours = host.lower(), os.uname().nodename.lower()
        return ours in (theirs, theirs.partition(".")[0]) or theirs == ours.partition(".")[0]

    def is_unique_name(self, host: str) -> bool:
        """Whether a host name identifies one machine. Every machine that was given no name is `localhost`."""
        return host.lower().partition(".")[0] not in ("", "localhost")

    def file_system(self, path: str) -> str:
        mount = self._mount_of(path)
        return mount.kind if mount else "unknown"

    def is_local(self, path: str) -> bool:
        return self.file_system(path) in LOCAL and not any(is_inside(path, top) for top in self._exports)

    def is_private(self, path: str) -> bool:
        """Whether a path lies in the image of jobtop's container, where no process outside that writes.

        A pid namespace that keeps its parent's files has the parent's /proc beneath its own.
        """
        mount, procs = self._mount_of(path), sum(mount.point == "/proc" for mount in self._mounts)
        return mount is not None and (mount.point, mount.kind, procs) == ("/", "overlay", 1)

    def is_volume(self, path: str) -> bool:
        """Whether it lies in a folder that is mounted from elsewhere, as a container's volume is."""
        mount = self._mount_of(path)
        return mount is not None and mount.point != "/" and mount.root != "/"

    @cached_property
    def namespace(self) -> int:
        """jobtop's pid namespace."""
        return visibility.pid_namespace(self.procfs.root) or visibility.HOST_PID_NAMESPACE

    @property
    def is_contained(self) -> bool:
        return self.namespace != visibility.HOST_PID_NAMESPACE

    @cached_property
    def hides_processes(self) -> bool:
        return visibility.hides_processes(self.procfs.root)

    @cached_property
    def container_started(self) -> float:
        """When the container's /proc was mounted, by the clock that gives files their times."""
        return os.stat(self.procfs.root).st_ctime

    @cached_property
    def highest_pid(self) -> int:
        """The highest pid that jobtop's namespace is known to have given out."""
        with contextlib.suppress(OSError), open(f"{self.procfs.root}/loadavg", "rb") as load:
            return max(int(load.read().split()[-1]), *self.procfs.pids())
        return max(self.procfs.pids())

    def may_have_given(self, pid: int) -> bool:
        """Whether any namespace can have reached this pid since the machine booted."""
        return pid <= min(USUAL_PID_MAX + self._forks, HIGHEST_PID_MAX)

    def neighbours(self, pid: int) -> tuple[ProcessSample | None, ProcessSample | None]:
        """The living processes with the next lower and the next higher pid."""
        processes, pid_of = self._processes, attrgetter("pid")
        below, above = bisect_left(processes, pid, key=pid_of), bisect_right(processes, pid, key=pid_of)
        return processes[below - 1] if below else None, processes[above] if above < len(processes) else None

    def process(self, pid: int) -> ProcessSample | None:
        """The process with this pid, or None if it is gone or a zombie.

        Raises PermissionError if it is hidden.
        """
        try:
            found = self.procfs.stat(pid)
        except ProcessLookupError:
            with contextlib.suppress(ProcessLookupError, OverflowError):
                os.getsid(pid)  # hidepid does not affect it
                raise PermissionError(pid) from None
            return None
        return None if found.state == "zombie" else found

    def is_running(self, process: ProcessId) -> bool:
        try:
            found = self.process(process.pid)
        except PermissionError:
            return True
        return found is not None and found.id == process

    def started(self, process: ProcessSample) -> float:
        """When a process started, by the wall clock, which file times use."""
        return time.time() - (self.procfs.clock() - process.start_time)

    def earliest_start(self, process: ProcessSample) -> float:
        """The time of `started`, less any step forward that the wall clock may have taken since.

        The kernel dates a folder in /proc when it is first looked at. A folder that seems older than its
        process shows a step, and one that is about as old shows that there was none since.
        """
        step = 0.0
        for start_time, delay in self._folder_delays:
            step = max(step, -delay)
            if start_time <= process.start_time and delay < PROMPTLY:
                break
        return self.started(process) - step

    def in_containers(self, pid: int) -> list[ProcessSample]:
        """The processes that know themselves by this pid in a PID namespace below jobtop's."""
        return self._inner_pids.get(pid, [])

    def openers(self, path: str, file: os.stat_result) -> list[ProcessSample]:
        """The processes that have a file open, among those that jobtop may inspect."""
        return list({process.pid: process for process, _ in self._descriptors(path, file)}.values())

    def writers(self, path: str, file: os.stat_result) -> list[ProcessSample]:
        """The `openers` that have it open for writing."""
        return list(
            {p.pid: p for p, link in self._descriptors(path, file) if is_open_for(link, WRITE)}.values()
        )

    def holders(self, path: str, file: os.stat_result) -> list[ProcessSample]:
        """The processes that hold a lock on a file, the one that took it first."""
        found, takers = {}, self.lockers(file)
        for process, link in self._descriptors(path, file):
            with contextlib.suppress(OSError):
                if locks.holds_lock(link):
                    found[process.pid] = process
        # /proc/locks names whoever took it, whose pid may be another's once a child has inherited the lock.
        holders = list(found.values()) or [p for p in self._among(takers) if not self._is_inspectable(p.pid)]
        return sorted(holders, key=lambda process: process.pid not in takers)

    def lockers(self, file: os.stat_result) -> list[int]:
        """The other processes' pids that took a lock which is still held; -1 where the kernel names none."""
        found = self._locks.get((file.st_dev, file.st_ino), ())
        return [lock.pid for lock in found if not lock.waiting and lock.pid != os.getpid()]

    def waiters(self, file: os.stat_result) -> list[ProcessSample]:
        found = self._locks.get((file.st_dev, file.st_ino), ())
        return self._among([lock.pid for lock in found if lock.waiting])

    def working_in(self, folder: str) -> Iterator[tuple[ProcessSample, str]]:
        """The processes that work in a folder or below it, each with its working folder."""
        for process in self._processes:
            with contextlib.suppress(OSError):
                if is_inside(own := self.procfs.link(process.pid, "cwd"), folder):
                    yield process, own

    def arguments(self, pid: int) -> list[str]:
        return (within(1, partial(info.command_line, pid)) or [])[1:]

    def variable(self, pid: int, name: str) -> str:
        return (within(1, partial(info.environment, pid)) or {}).get(name, "")

    @cached_property
    def pythons(self) -> list[Python]:
        # Reading a command line blocks while its process is stuck on a hung mount.
        with contextlib.closing(Background[int, Python]()) as background:
            for process in self._processes:
                with contextlib.suppress(OSError):
                    # Not its name, which is the script's when that was run through its first line.
                    program = self.procfs.link(process.pid, "exe")
                    if os.path.basename(program).startswith("python"):
                        background.submit(process.pid, partial(self._python, process))
            return list(background.results(wait=TIMEOUT).values())

    def _descriptors(self, path: str, file: os.stat_result) -> Iterator[tuple[ProcessSample, str]]:
        for process, link in self._open_files.get(os.path.basename(path), ()):
            with contextlib.suppress(OSError):
                if os.path.samestat(os.stat(link), file):
                    yield process, link

    def _among(self, pids: list[int]) -> list[ProcessSample]:
        return [process for process in self._processes if process.pid in pids] if pids else []

    def _is_inspectable(self, pid: int) -> bool:
        return os.access(f"{self.procfs.root}/{pid}/fd", os.R_OK)

    def _mount_of(self, path: str) -> Mount | None:
        return next((mount for mount in self._mounts if is_inside(path, mount.point)), None)

    def _python(self, process: ProcessSample) -> Python:
        pid = process.pid
        return Python(
            process, info.real_uid(pid), info.working_folder(pid), tuple(info.command_line(pid)[1:])
        )

    @cached_property
    def _processes(self) -> list[ProcessSample]:
        """The living processes except jobtop, in the order of their pids."""
        others = (process for process in self.procfs.processes() if process.pid != os.getpid())
        return sorted((p for p in others if not p.kernel and p.state != "zombie"), key=attrgetter("pid"))

    @cached_property
    def _folder_delays(self) -> list[tuple[float, float]]:
        """Each start time, the latest first, and how long after it the process's folder is dated."""
        found = []
        for process in self.procfs.processes():
            with contextlib.suppress(OSError):
                dated = os.stat(f"{self.procfs.root}/{process.pid}").st_ctime
                found.append((process.start_time, dated - self.started(process)))
        return sorted(found, reverse=True)

    @cached_property
    def _forks(self) -> int:
        """The number of forks since the boot, in all namespaces together."""
        with contextlib.suppress(OSError), open(f"{self.procfs.root}/stat", "rb") as stat:
            if counted := _FORKS.search(stat.read()):
                return int(counted[1])
        return HIGHEST_PID_MAX

    @cached_property
    def _exports(self) -> list[str]:
        with contextlib.suppress(OSError), open(EXPORTS, "rb") as lines:
            folders = (line.partition(b"\t")[0].decode("unicode_escape").encode("latin-1") for line in lines)
            return [os.fsdecode(folder) for folder in folders if folder.startswith(b"/")]
        return []

    @cached_property
    def _mounts(self) -> list[Mount]:
        """The mounts, the deepest first, and of two at one place the later."""
        return sorted(read_mounts(self.procfs.root), key=lambda mount: len(mount.point))[::-1]

    @cached_property
    def _inner_pids(self) -> dict[int, list[ProcessSample]]:
        found = defaultdict(list)
        for process in self._processes:
            with contextlib.suppress(OSError):
                inner = _PIDS.search(self.procfs.status(process.pid))
                for pid in inner[1].split() if inner else ():
                    found[int(pid)].append(process)
        return found

    @cached_property
    def _open_files(self) -> dict[str, list[tuple[ProcessSample, str]]]:
        """Open files by base name: a container sees another path, and a `stat` could meet a hung mount."""
        found = defaultdict(list)
        for process in self._processes:
            with contextlib.suppress(OSError):
                for link, path in open_files(self.procfs, process.pid):
                    found[os.path.basename(path)].append((process, link))
        return found

    @cached_property
    def _locks(self) -> dict[tuple[int, int], list[locks.Lock]]:
        return locks.read_locks(self.procfs.root)
