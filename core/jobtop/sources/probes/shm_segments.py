"""The System V shared memory segments that their processes have left behind."""

import contextlib
import os
import time

from jobtop.sample.probes import ShmSegment
from jobtop.sources.linux.procfs import Procfs

CLOCK_ERROR = 900  # seconds by which the wall clock may have stepped since a segment was used


def abandoned_segments(procfs: Procfs) -> tuple[ShmSegment, ...] | None:
    """The segments in jobtop's IPC namespace that take memory, and whose processes have all ended."""
    found = []
    try:
        with open(f"{procfs.root}/sysvipc/shm", encoding="ascii") as table:
            names, *rows = (line.split() for line in table)
    except (OSError, ValueError):  # a sandbox has no such table, or an empty one
        return None
    for row in rows:
        fields = dict(zip(names, map(int, row), strict=False))
        size, creator = fields.get("rss", 0) + fields.get("swap", 0), fields["cpid"]
        if fields["nattch"] or not size:
            continue
        used = max(fields["atime"], fields["dtime"], fields["ctime"])
        if _has_ended(procfs, creator, fields["ctime"]) and _has_ended(procfs, fields["lpid"], used):
            found.append(ShmSegment(fields["shmid"], size, fields["uid"], used, creator, fields["key"]))
    return tuple(found) or None


def _has_ended(procfs: Procfs, pid: int, moment: float) -> bool:
    """Whether the process that had a pid at some moment is known to have ended."""
    if not pid:  # it is in a pid namespace that jobtop cannot see into
        return False
    try:
        os.getsid(pid)  # hidepid does not affect it
    except ProcessLookupError:
        return True
    with contextlib.suppress(OSError):
        process = procfs.stat(pid)
        started = time.time() - (procfs.clock() - process.start_time)
        return process.state == "zombie" or started > moment + CLOCK_ERROR
    return False
