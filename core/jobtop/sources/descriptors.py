"""The files that a process has open."""

import contextlib
import os
from collections.abc import Iterator

from jobtop.sources.procfs import Procfs


def open_under(procfs: Procfs, pid: int, prefix: str | tuple[str, ...]) -> Iterator[str]:
    """The links in its `fd` folder to paths that start so. Raises PermissionError if they are denied."""
    folder = f"{procfs.root}/{pid}/fd"
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        names = os.listdir(folder)
        if not names and (thread := procfs.live_thread(pid)):  # its main thread has ended
            names = os.listdir(folder := f"{procfs.root}/{thread}/fd")
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(f"{folder}/{name}").startswith(prefix):
                    yield f"{folder}/{name}"
