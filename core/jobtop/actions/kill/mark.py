"""A mark that every later descendant of a process carries, through fork, exec and setsid.

It is a random soft limit on file locks, which Linux passes on but has not enforced since 2.4.
"""

import contextlib
import re
import resource
import secrets

from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.procfs import Procfs

_RLIMIT_LOCKS = 10
_LOCKS = re.compile(rb"Max file locks +(\d+)")


class Mark:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._values: set[int] = set()  # each process gets its own

    def put_on(self, process: ProcessSample) -> None:
        value = 1 << 61 | secrets.randbits(61)
        with contextlib.suppress(OSError, ValueError):  # it has ended, is another user's, or has a hard limit
            if self._procfs.current(process.id):
                hard = resource.prlimit(process.pid, _RLIMIT_LOCKS)[1]
                resource.prlimit(process.pid, _RLIMIT_LOCKS, (value, hard))
                # prlimit takes a bare pid, so the value is proof only if that was still this process's.
                if self._procfs.current(process.id):
                    self._values.add(value)

    def is_on(self, process: ProcessSample) -> bool:
        if not self._values:
            return False
        try:
            locks = _LOCKS.search(self._procfs.read(process.pid, "limits"))
            return bool(locks and int(locks[1]) in self._values and self._procfs.current(process.id))
        except (ProcessLookupError, PermissionError):
            return False
