"""Reads how a process was started. `cmdline` and `environ` take its memory lock, so this can block."""

import contextlib
import functools
import os
import re
import resource
import sys

from jobtop.masking import mask, mask_tags
from jobtop.sample import Launch, ProcessSample
from jobtop.sources.linux.cgroups import membership
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.heap_limit import read_heap_limit
from jobtop.sources.process.tags import tags_in

MAX_COMMAND = 8192  # bytes; the rest is cut
READ_PAST_CUT = 2048  # a secret that the cut falls in is known only as a whole
MAX_ENVIRONMENT = 1 << 17  # environment modules on a cluster reach tens of kilobytes

_MPI_TAGS = frozenset({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"})
_ADDRESS_LIMIT = re.compile(rb"Max address space +(\d+)")


def read_launch(procfs: Procfs, process: ProcessSample) -> Launch:
    pid = process.pid
    cmdline = procfs.read(pid, "cmdline", MAX_COMMAND + READ_PAST_CUT)
    folder = ""
    if not cmdline and process.threads > 1 and (thread := procfs.live_thread(pid)):
        folder = f"task/{thread}/"
        cmdline = procfs.read(pid, f"{folder}cmdline", MAX_COMMAND + READ_PAST_CUT)
    executable = environ = cwd = None
    with contextlib.suppress(PermissionError, FileNotFoundError):
        executable = sys.intern(os.readlink(f"{procfs.root}/{pid}/{folder}exe"))
        environ = procfs.read(pid, f"{folder}environ", MAX_ENVIRONMENT)
        cwd = sys.intern(
            os.readlink(os.fsencode(f"{procfs.root}/{pid}/{folder}cwd")).decode(errors="replace")
        )
    cgroup, owner_cgroup = membership(procfs, pid, folder)
    heap = read_heap_limit(f"{procfs.root}/{pid}/{folder}root", executable, cmdline, environ)
    tags = None if environ is None else mask_tags(tags_in(environ))
    if environ and _is_overwritten(environ):
        tags = {**(process.launch.tags or {}), **(tags or {})}
    return Launch(
        command=_command(cmdline),
        executable=executable,
        tags=tags,
        cgroup=cgroup,
        owner_cgroup=owner_cgroup,
        address_limit=_address_limit(procfs, pid),
        oom_adjust=int(procfs.read(pid, "oom_score_adj") or 0),
        own_heap_limit=heap.own,
        heap_size=heap.size,
        sees_parent_limits=heap.sees_parents,
        uses_mpi=_maps_mpi(procfs, pid) if tags and not _MPI_TAGS.isdisjoint(tags) else None,
        cwd=cwd,
    )


def _is_overwritten(environ: bytes) -> bool:
    """Whether a process title has taken the place of the environment, which leaves padding behind."""
    return b"\0\0" in environ or b"=" not in environ.partition(b"\0")[0]


@functools.lru_cache(maxsize=128)  # forks and ranks share theirs, and each is read again while it runs
def _command(cmdline: bytes) -> tuple[str, ...]:
    words = cmdline.rstrip(b"\0").decode(errors="replace").split("\0") if cmdline else ()
    kept = len(cmdline[:MAX_COMMAND].decode(errors="replace"))
    return tuple(map(sys.intern, mask(words, kept)))


def _address_limit(procfs: Procfs, pid: int) -> int | None:
    try:
        limit = resource.prlimit(pid, resource.RLIMIT_AS)[0]
    except PermissionError:  # the file is slower, but anyone may read it
        found = _ADDRESS_LIMIT.search(procfs.read(pid, "limits"))
        return int(found[1]) if found else None
    return None if limit == resource.RLIM_INFINITY else limit


def _maps_mpi(procfs: Procfs, pid: int) -> bool | None:
    try:
        with open(f"{procfs.root}/{pid}/maps", "rb") as lines:
            return any(b"/libmpi" in line for line in lines)
    except OSError:
        return None
