"""Reads how a process was started. `cmdline` and `environ` take its memory lock, so this can block."""

import contextlib
import functools
import os
import resource
import sys

from jobtop.masking import mask, mask_tags
from jobtop.sample.process import Launch, ProcessSample
from jobtop.sources.linux.cgroups import cgroups_of
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.rlimits import read_rlimit
from jobtop.sources.linux.shm_device import shm_device
from jobtop.sources.process.heap_limit import read_heap_limit
from jobtop.sources.process.tags import tags_in

MAX_COMMAND = 8192  # bytes; the rest is cut
READ_PAST_CUT = 2048  # a secret that the cut falls in is known only as a whole
MAX_ENVIRONMENT = 1 << 17  # environment modules on a cluster reach tens of kilobytes

_MPI_TAGS = frozenset({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"})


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
    cgroup, owner_cgroup, pids_cgroup = cgroups_of(procfs, pid, folder)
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
        address_limit=read_rlimit(procfs, pid, resource.RLIMIT_AS)[0],
        oom_adjust=int(procfs.read(pid, "oom_score_adj") or 0),
        own_heap_limit=heap.own,
        heap_size=heap.size,
        sees_parent_limits=heap.sees_parents,
        uses_mpi=_maps_mpi(procfs, pid) if tags and not _MPI_TAGS.isdisjoint(tags) else None,
        cwd=cwd,
        shm_device=shm_device(procfs, pid, folder),
        pids_cgroup=pids_cgroup,
        task_limit=read_rlimit(procfs, pid, resource.RLIMIT_NPROC)[0] if process.uid else None,
    )


def _is_overwritten(environ: bytes) -> bool:
    """Whether a process title has taken the place of the environment, which leaves padding behind."""
    return b"\0\0" in environ or b"=" not in environ.partition(b"\0")[0]


@functools.lru_cache(maxsize=128)  # forks and ranks share theirs, and each is read again while it runs
def _command(cmdline: bytes) -> tuple[str, ...]:
    words = cmdline.rstrip(b"\0").decode(errors="replace").split("\0") if cmdline else ()
    kept = len(cmdline[:MAX_COMMAND].decode(errors="replace"))
    return tuple(map(sys.intern, mask(words, kept)))


def _maps_mpi(procfs: Procfs, pid: int) -> bool | None:
    try:
        with open(f"{procfs.root}/{pid}/maps", "rb") as lines:
            return any(b"/libmpi" in line for line in lines)
    except OSError:
        return None
