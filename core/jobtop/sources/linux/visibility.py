"""How much of the machine jobtop can see."""

import os

from jobtop.sources.linux.mounts import read_mounts

HOST_PID_NAMESPACE = 0xEFFFFFFC  # the kernel's fixed inode number for it


def pid_namespace(proc: str = "/proc") -> int | None:
    """The inode of jobtop's own pid namespace."""
    try:
        return os.stat(f"{proc}/self/ns/pid").st_ino
    except OSError:
        return None


def is_contained(proc: str = "/proc") -> bool:
    """Whether jobtop is in a pid namespace below the host's."""
    return pid_namespace(proc) not in (None, HOST_PID_NAMESPACE)


def hides_processes(proc: str = "/proc") -> bool:
    """Whether `hidepid` keeps other users' processes from this one."""
    return os.geteuid() != 0 and any(
        option.startswith("hidepid=") and option not in ("hidepid=0", "hidepid=off")
        for mount in read_mounts(proc)
        if mount.kind == "proc"
        for option in mount.options
    )
