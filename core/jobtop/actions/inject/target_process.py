"""A fresh reading of the process that an action is to run code in."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

from jobtop.background import in_time
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.credentials import read_credentials, shares_our_files
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import info
from jobtop.sources.process.tags import tags_in

READ_SECONDS = 5
MAX_ENVIRONMENT = 6 << 20  # the most that the kernel allows

T = TypeVar("T")


class TargetProcess:
    """The process that code is to run in.

    Any read may raise ProcessLookupError, FileNotFoundError or PermissionError.
    """

    def __init__(self, procfs: Procfs, process: ProcessId) -> None:
        self.procfs, self.id, self.pid = procfs, process, process.pid
        self.credentials = read_credentials(procfs, process.pid)
        found = procfs.current(process)
        if found is None or found.state == "zombie":
            raise ProcessLookupError(process.pid)
        self.name, self.stopped = found.name, found.state == "stopped"
        self.folder = f"{procfs.root}/{process.pid}"

    def __str__(self) -> str:
        return f"{self.name} {self.pid}"

    def check_alive(self) -> None:
        """Raise ProcessLookupError if it has ended.

        Call it last before acting: it proves whose pid was read.
        """
        if self.procfs.current(self.id) is None:
            raise ProcessLookupError(self.pid)

    def read(self, reader: Callable[[], T]) -> T:
        """Run a read with a timeout.

        One that takes the process's memory lock or opens its files can block forever.
        """
        try:
            return in_time(READ_SECONDS, reader)
        except TimeoutError:
            raise RefusedError(
                f"{self} could not be examined in time; it may be stuck in the kernel"
            ) from None

    @cached_property
    def executable(self) -> str:
        # Not psutil's, which falls back on the first argument. The process chooses that, and jobtop runs it.
        return self.procfs.link(self.pid, "exe")

    @cached_property
    def command(self) -> list[str]:
        return self.read(lambda: info.command_line(self.pid))

    @cached_property
    def contained(self) -> bool:
        return not shares_our_files(self.procfs, self.pid)

    @property
    def is_python(self) -> bool:
        return bool(self.mapped(r"(?:lib)?python"))

    def mapped(self, pattern: str) -> re.Match[str] | None:
        """The first program or library in it whose file name starts like this."""
        return next(filter(None, (re.match(pattern, name) for name in self._files)), None)

    def has_thread(self, name: str) -> bool:
        for thread in self.procfs.threads(self.pid):
            try:
                if self.procfs.read(self.pid, f"task/{thread}/comm") == f"{name}\n".encode():
                    return True
            except ProcessLookupError:
                continue
        return False

    def has_tag(self, name: str) -> bool:
        # Not psutil's environ, which stops at the NULs that a new title leaves at the start.
        return name in tags_in(self.read(lambda: self.procfs.read(self.pid, "environ", MAX_ENVIRONMENT)))

    @cached_property
    def _files(self) -> list[str]:
        return self.read(self._read_files)

    def _read_files(self) -> list[str]:
        with open(f"{self.folder}/maps", errors="replace") as lines:
            code = (line for line in lines if "x" in line.split(maxsplit=2)[1] and "/" in line)
            return list(dict.fromkeys(line.rpartition("/")[2].rstrip() for line in code))


@contextlib.contextmanager
def refuse_if_denied(process: ProcessId) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise RefusedError(
            f"jobtop may not look inside pid {process.pid}; run it as that process's user, or as root"
        ) from None
