"""What the kernel knows of who has a file locked or open."""

import contextlib
import fcntl
import os
import re
import signal
from collections import defaultdict
from typing import NamedTuple

from jobtop.metadata import files

_LOCK = re.compile(
    r"^\d+: +(-> +)?(?:FLOCK|POSIX|OFDLCK)\s+\S+\s+\S+\s+(-?\d+) ([0-9a-f]+):([0-9a-f]+):(\d+)", re.MULTILINE
)
_HELD = re.compile(rb"^lock:\s+\d+: +(?:FLOCK|POSIX|OFDLCK)\s", re.MULTILINE)


class Lock(NamedTuple):
    pid: int  # of the process that asked for it, which may have ended since; -1 for an OFD lock
    waiting: bool


def read_locks(proc: str) -> dict[tuple[int, int], list[Lock]]:
    """The locks that are held or waited for, by the device and the inode of their file."""
    found = defaultdict(list)
    with contextlib.suppress(OSError), open(f"{proc}/locks", encoding="ascii") as locks:
        for arrow, pid, major, minor, inode in _LOCK.findall(locks.read()):
            found[os.makedev(int(major, 16), int(minor, 16)), int(inode)].append(Lock(int(pid), bool(arrow)))
    return found


def holds_lock(link: str) -> bool:
    """Whether a lock is held through `/proc/PID/fd/N`, also if that descriptor was inherited."""
    folder, _, number = link.rpartition("/")
    with open(f"{folder}info/{number}", "rb") as info:
        return bool(_HELD.search(info.read()))


def is_open(path: str) -> bool | None:
    """Whether any process on this machine has a file open, even a hidden one. None if the kernel won't say.

    The kernel grants a write lease only on a file that nobody else has open. It is given back at once.
    """
    try:
        with files.pinned(path, os.path.dirname(path)) as pin:
            files.regular(pin)
            with open(os.open(pin, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                # Should another process open it just then, the usual SIGIO would end jobtop.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except (OSError, files.UnreadableError):
        return None
    return False
