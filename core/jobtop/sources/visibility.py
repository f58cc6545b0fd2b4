"""How much of the machine jobtop can see."""

import os
import re

_HOST_PID_NAMESPACE = 0xEFFFFFFC  # the kernel's fixed inode number for it


def is_contained(proc: str = "/proc") -> bool:
    """Whether jobtop is in a pid namespace below the host's."""
    try:
        return os.stat(f"{proc}/self/ns/pid").st_ino != _HOST_PID_NAMESPACE
    except OSError:
        return False


def hides_processes(proc: str = "/proc") -> bool:
    """Whether `hidepid` keeps other users' processes from this one."""
    with open(f"{proc}/self/mountinfo", "rb") as mounts:
        hidden = re.search(rb" - proc \S+ \S*hidepid=(?!0|off)", mounts.read())
    return bool(hidden) and os.geteuid() != 0
