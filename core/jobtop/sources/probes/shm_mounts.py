"""Reads how full each /dev/shm is that a container or a pod has mounted for itself."""

import functools
import heapq
import os
from collections.abc import Mapping

from jobtop.background import Background
from jobtop.sample.probes import ShmMount
from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.host import SHM_FOLDER
from jobtop.sources.linux.procfs import Procfs

MAX_MOUNTS = 16  # the fullest; most pods never use theirs
SCAN_SECONDS = 5  # between reads of every mount. Those in use are read at each tick
WAIT_SECONDS = 0.02
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW  # a link would lead into jobtop's own files


class ShmMounts:
    """Reads each mount once, through one of its processes, whose root may lie on a file system that hangs."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._reads: Background[int, ShmMount | None] = Background()
        self._through: dict[int, int] = {}  # a pid, by device
        self._mounts: dict[int, ShmMount | None] = {}  # None if it is no tmpfs, or has no size
        self._fullest: tuple[ShmMount, ...] = ()
        self._due = 0.0

    def read(self, now: float, processes: Mapping[int, ProcessSample], wait: float) -> tuple[ShmMount, ...]:
        due = [mount.device for mount in self._fullest if mount.used]
        if wait or now >= self._due or any(self._through[device] not in processes for device in due):
            self._due = now + SCAN_SECONDS
            users = [p for p in processes.values() if p.launch.shm_device and p.state != "zombie"]
            self._through = {p.launch.shm_device or 0: p.pid for p in reversed(users)}
            self._mounts = {device: m for device, m in self._mounts.items() if device in self._through}
            due = [device for device in self._through if self._mounts.get(device, True)]
        elif not due:
            return self._fullest
        for device in due:
            read = functools.partial(self._read, device, self._through[device], device in self._mounts)
            self._reads.submit(device, read)
        answers = self._reads.results(wait or WAIT_SECONDS)
        self._mounts |= {device: mount for device, mount in answers.items() if device in self._through}
        mounts = filter(None, self._mounts.values())
        self._fullest = tuple(heapq.nlargest(MAX_MOUNTS, mounts, key=lambda mount: mount.used / mount.total))
        return self._fullest

    def close(self) -> None:
        self._reads.close()

    def _read(self, device: int, pid: int, is_tmpfs: bool) -> ShmMount | None:
        if not (is_tmpfs or self._is_tmpfs(device, pid)):
            return None
        folder = os.open(f"{self._procfs.root}/{pid}/root{SHM_FOLDER}", _FOLDER)
        try:
            if os.fstat(folder).st_dev != device:  # another process has the pid now
                raise ProcessLookupError(pid)
            usage = os.fstatvfs(folder)
        finally:
            os.close(folder)
        used, total = (usage.f_blocks - usage.f_bfree) * usage.f_frsize, usage.f_blocks * usage.f_frsize
        return ShmMount(device, used, total) if total else None

    def _is_tmpfs(self, device: int, pid: int) -> bool:
        number = b"%d:%d" % (os.major(device), os.minor(device))
        with open(f"{self._procfs.root}/{pid}/mountinfo", "rb") as lines:
            return any(b" - tmpfs " in line and line.split()[2] == number for line in lines)
