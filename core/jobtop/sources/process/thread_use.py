"""What the kernel says of a process's threads: how much each has run, and what it waits for."""

import contextlib
from collections.abc import Collection
from typing import NamedTuple

from jobtop.sample.stacks import ThreadWait
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.syscalls import Name, blocked_call, read_syscall

MAX_DEPTH = 256 << 10  # of a waiting thread's C stack; the next thread's stack is further away

_STATES: dict[bytes, ThreadWait] = {b"R": "running", b"D": "disk", b"T": "stopped", b"t": "stopped"}
_CALLS: dict[Name, ThreadWait] = {
    "running": "running",
    "sleep": "timer",
    "signal": "signal",
    "wait": "child",
    "flock": "file-lock",
    "accept": "connection",
    "read": "read",
    "input": "read",
    "write": "write",
    "poll": "poll",
    "epoll": "poll",
    "futex": "lock",
}


class Runs(NamedTuple):
    cpu_seconds: float
    times: int  # that it was put on a CPU


def runs_of(procfs: Procfs, pid: int) -> dict[int, Runs]:
    """How much each thread has run. It is empty where the kernel keeps no such counts."""
    found = {}
    for thread in procfs.threads(pid):
        with contextlib.suppress(OSError, ValueError):
            nanoseconds, _, count = map(int, procfs.read(pid, f"task/{thread}/schedstat").split())
            if count:
                found[thread] = Runs(nanoseconds / 1e9, count)
    return found


def wait_of(procfs: Procfs, pid: int, thread: int) -> ThreadWait:
    try:
        if state := _STATES.get(procfs.stat_fields(pid, f"task/{thread}/")[0]):
            return state
        call = blocked_call(procfs, pid, thread)
        if call.name == "poll" and call.descriptors == () and call.timed:  # `time.sleep` before Python 3.11
            return "timer"
        if call.name == "read" and call.descriptors == (0,):
            return "input"
    except OSError:
        return "unknown"
    return _CALLS.get(call.name, "unknown")


def kernel_ids(procfs: Procfs, pid: int, handles: Collection[int]) -> dict[int, int]:
    """The kernel's ids of the waiting threads, by their `pthread_t`, which is the top of a thread's stack."""
    depths: dict[int, list[tuple[int, int]]] = {}
    for thread in procfs.threads(pid):
        with contextlib.suppress(OSError):
            pointer = read_syscall(procfs, pid, thread).stack
            if thread != pid and (above := [each for each in handles if 0 < each - pointer < MAX_DEPTH]):
                depths.setdefault(min(above), []).append((min(above) - pointer, thread))
    return {handle: min(found)[1] for handle, found in depths.items()}


def written_by(procfs: Procfs, pid: int, thread: int) -> int | None:
    try:
        return int(procfs.read(pid, f"task/{thread}/io").split()[3])
    except (OSError, ValueError, IndexError):
        return None
