"""Reads the resource limits of another process."""

import re
import resource

from jobtop.sources.linux.procfs import Procfs

_LINES = {
    resource.RLIMIT_AS: re.compile(rb"Max address space +(\w+) +(\w+)"),
    resource.RLIMIT_DATA: re.compile(rb"Max data size +(\w+) +(\w+)"),
    resource.RLIMIT_NOFILE: re.compile(rb"Max open files +(\w+) +(\w+)"),
    resource.RLIMIT_NPROC: re.compile(rb"Max processes +(\w+) +(\w+)"),
}


def read_rlimit(procfs: Procfs, pid: int, which: int) -> tuple[int | None, int | None]:
    """The soft and the hard limit, each None if there is none."""
    try:
        soft, hard = (None if n == resource.RLIM_INFINITY else n for n in resource.prlimit(pid, which))
    except PermissionError:  # the file is slower, but anyone may read it
        found = _LINES[which].search(procfs.read(pid, "limits"))
        soft, hard = (int(n) if n.isdigit() else None for n in (found.groups() if found else (b"", b"")))
    return soft, hard
