"""What this machine can tell about the owner of a file. Each thing is read once, and only if it is needed."""

import contextlib
import os
import re
import time
from collections import defaultdict
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

from jobtop.metadata.files import is_inside
from jobtop.sample import ProcessId, ProcessSample
from jobtop.sources.background import Background, within
from jobtop.sources.descriptors import open_files
from jobtop.sources.environment import environment_of
from jobtop.sources.mounts import read_mounts
from jobtop.sources.procfs import Procfs

# Any other kind may be shared with other machines, which is the safe thing to assume.
LOCAL = frozenset({"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
PATIENCE = 5  # seconds for the command lines of all Python processes

_LOCK = re.compile(r"^\d+: \S+\s+\S+\s+\S+\s+(-?\d+) ([0-9a-f]+):([0-9a-f]+):(\d+)", re.MULTILINE)


class Python(NamedTuple):
    """A running Python process."""

    id: ProcessId
    uid: int
    started: float  # by the wall clock
    folder: str
    arguments: tuple[str, ...]

    def may_run_as_module(self, script: str) -> bool:
        """After `python -m a.b` a tool records the module's file, which is in no argument."""
        modules = (name.replace(".", "/") for flag, name in pairwise(self.arguments) if flag == "-m")
        return any(script.endswith((f"/{module}.py", f"/{module}/__main__.py")) for module in modules)


class Machine:
    def __init__(self, procfs: Procfs | None = None) -> None:
        self.procfs = procfs or Procfs()

    def is_named(self, host: str) -> bool:
        """`node7` and `node7.example.org` are one host, but two domains are not."""
        theirs, ours = host.lower(), os.uname().nodename.lower()
        return ours in (theirs, theirs.partition(".")[0]) or theirs == ours.partition(".")[0]

    def file_system(self, path: str) -> str:
        return next((kind for mount, kind in self._mounts if is_inside(path, mount)), "unknown")

    def is_local(self, path: str) -> bool:
        return self.file_system(path) in LOCAL

    def process(self, pid: int) -> ProcessSample | None:
        """None if it is gone or a zombie. Raises PermissionError if it is there but hidden."""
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
        """By the wall clock, as file times are."""
        return time.time() - (self.procfs.clock() - process.start_time)

    def in_containers(self, pid: int) -> list[ProcessSample]:
        """The processes that know themselves by this pid in a PID namespace below jobtop's."""
        return self._inner_pids.get(pid, [])

    def openers(self, path: str, file: os.stat_result) -> list[ProcessSample]:
        """The processes that have a file open, among those that jobtop may inspect."""
        found = {}
        for process, link in self._open_files.get(os.path.basename(path), ()):
            with contextlib.suppress(OSError):
                if os.path.samestat(os.stat(link), file):
                    found[process.pid] = process
        return list(found.values())

    def lockers(self, file: os.stat_result) -> list[int]:
        """The other processes' pids that hold a lock on a file; -1 where the kernel names none."""
        return [pid for pid in self._locks.get((file.st_dev, file.st_ino), ()) if pid != os.getpid()]

    def folder_of(self, pid: int) -> str:
        return os.readlink(f"{self.procfs.root}/{pid}/cwd")

    def variable(self, pid: int, name: str) -> str:
        return (within(1, partial(environment_of, self.procfs, pid)) or {}).get(name, "")

    @cached_property
    def pythons(self) -> list[Python]:
        # Reading a command line blocks while its process is stuck on a hung mount.
        with contextlib.closing(Background[int, Python]()) as background:
            for process in self._processes:
                with contextlib.suppress(OSError):
                    # Not its name, which is the script's when that was run through its first line.
                    program = os.readlink(f"{self.procfs.root}/{process.pid}/exe")
                    if os.path.basename(program).startswith("python"):
                        background.submit(process.pid, partial(self._python, process))
            return list(background.results(wait=PATIENCE).values())

    def _python(self, process: ProcessSample) -> Python:
        command = os.fsdecode(self.procfs.read(process.pid, "cmdline")).split("\0")
        uid, folder = self.procfs.with_status(process).uid, self.folder_of(process.pid)
        return Python(process.id, uid, self.started(process), folder, tuple(command[1:]))

    @cached_property
    def _processes(self) -> list[ProcessSample]:
        others = (process for process in self.procfs.processes() if process.pid != os.getpid())
        return [process for process in others if not process.kernel and process.state != "zombie"]

    @cached_property
    def _mounts(self) -> list[tuple[str, str]]:
        """The deepest first, and of two at one place the later."""
        mounts = {mount.point: mount.kind for mount in read_mounts(self.procfs.root)}
        return sorted(mounts.items(), key=lambda mount: -len(mount[0]))

    @cached_property
    def _inner_pids(self) -> dict[int, list[ProcessSample]]:
        found = defaultdict(list)
        for process in self._processes:
            with contextlib.suppress(OSError):
                if inner := self.procfs.inner_pid(process.pid):
                    found[inner].append(process)
        return found

    @cached_property
    def _open_files(self) -> dict[str, list[tuple[ProcessSample, str]]]:
        """By name alone: a container sees another path, and a `stat` of each could meet a hung mount."""
        found = defaultdict(list)
        for process in self._processes:
            with contextlib.suppress(OSError):
                for link, path in open_files(self.procfs, process.pid):
                    found[os.path.basename(path)].append((process, link))
        return found

    @cached_property
    def _locks(self) -> dict[tuple[int, int], list[int]]:
        found = defaultdict(list)
        with contextlib.suppress(OSError), open(f"{self.procfs.root}/locks", encoding="ascii") as locks:
            for pid, major, minor, inode in _LOCK.findall(locks.read()):
                found[os.makedev(int(major, 16), int(minor, 16)), int(inode)].append(int(pid))
        return found
