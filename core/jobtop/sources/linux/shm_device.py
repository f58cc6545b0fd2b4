"""Tells which /dev/shm a process uses."""

import contextlib
import functools
import os
import stat

from jobtop.sources.linux.host import SHM_FOLDER
from jobtop.sources.linux.procfs import Procfs


def shm_device(procfs: Procfs, pid: int, folder: str = "") -> int | None:
    """The device of a process's /dev/shm, or None if that is jobtop's own or may not be seen."""
    with contextlib.suppress(OSError):
        if os.readlink(f"{procfs.root}/{pid}/{folder}ns/mnt") != _own_namespace(procfs.root):
            found = os.lstat(f"{procfs.root}/{pid}/{folder}root{SHM_FOLDER}")
            if stat.S_ISDIR(found.st_mode) and found.st_dev != _own_device():
                return found.st_dev
    return None


@functools.cache
def _own_namespace(proc: str) -> str:
    return os.readlink(f"{proc}/self/ns/mnt")


@functools.cache
def _own_device() -> int | None:
    return os.stat(SHM_FOLDER).st_dev if os.path.isdir(SHM_FOLDER) else None
