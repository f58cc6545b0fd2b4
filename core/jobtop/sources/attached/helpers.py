"""Tells jobtop's own processes from those of the job that it runs, or runs inside.

Neither parents nor sessions can: the daemon that `mail` starts leaves both, and `jobtop run` then adopts it.
So they get a random limit on file locks, which every descendant inherits and Linux has ignored since 2.4.25.
gVisor refuses that limit, so the helpers' pids and sessions count too.
"""

import contextlib
import os
import re
import resource

from jobtop.sources.linux.procfs import Procfs

_RLIMIT_LOCKS = 10  # Python has no name for it
_MARK = 1 << 30 | int.from_bytes(os.urandom(4), "big") >> 2
_LOCKS = re.compile(rb"\nMax file locks +(\d+)")


def mark(pid: int) -> None:
    """Count this process, and all that it starts from now on, as no part of the attached tree."""
    with contextlib.suppress(OSError, ValueError):
        resource.prlimit(pid, _RLIMIT_LOCKS, (_MARK, resource.prlimit(pid, _RLIMIT_LOCKS)[1]))


def is_marked(procfs: Procfs, pid: int) -> bool:
    try:
        # Unlike `prlimit`, the file is open to a user whose command has become another's, as sendmail does.
        found = _LOCKS.search(procfs.read(pid, "limits"))
    except OSError:
        return False
    return found is not None and int(found[1]) == _MARK
