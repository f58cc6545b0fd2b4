"""The system call in which a thread is blocked. Reading it neither stops nor wakes the thread."""

import contextlib
import os
import struct
from typing import Literal, NamedTuple

from jobtop.sources.linux.procfs import Procfs

Name = Literal[
    "read", "write", "accept", "poll", "epoll", "sleep", "signal", "wait", "futex", "flock", "input",
    "running", "other", "unknown",
]  # fmt: skip
MAX_DESCRIPTORS = 4096  # of one call to poll or select

_NUMBERS = {
    "x86_64": "read:0,19,45,47,299 write:1,20,44,46 accept:43,288 poll:7 ppoll:271 select:23,270 "
    "epoll:232,281 epoll2:441 sleep:35,230 signal:34,128,130 wait4:61 waitid:247 futex:202 flock:72,73",
    "aarch64": "read:63,65,207,212,243 write:64,66,206,211 accept:202,242 ppoll:73 select:72 epoll:22 "
    "epoll2:441 sleep:101,115 signal:133,137 wait4:260 waitid:95 futex:98 flock:25,32",
}
_CALLS = {
    int(number): entry.partition(":")[0]
    for entry in _NUMBERS.get(os.uname().machine, "").split()
    for number in entry.partition(":")[2].split(",")
}
# Parts of the names of the kernel functions in which each call sleeps. The first match counts.
_FUNCTIONS: tuple[tuple[Name, tuple[str, ...]], ...] = (
    ("futex", ("futex",)),
    ("sleep", ("nanosleep",)),
    ("accept", ("accept", "wait_for_more_packets")),
    ("epoll", ("ep_poll", "epoll")),
    ("poll", ("poll", "select")),
    ("signal", ("sigsuspend", "sigtimedwait", "pause")),
    ("flock", ("lock_inode", "setlk")),
    ("write", ("pipe_write",)),
    (
        "input",
        ("wait_for_partner", "fifo_open", "tty_read", "inotify", "timerfd", "wait_woken", "sk_wait_data"),
    ),
    ("read", ("pipe_read", "pipe_wait", "unix_stream")),
    ("wait", ("do_wait",)),
)
FUTEX_PRIVATE = 128
_FUTEX_WAIT_BITSET = 9
_P_PID = 1
_NO_CALL = -1


class Syscall(NamedTuple):
    """One reading of a thread's `syscall` file."""

    name: str  # a name in `_NUMBERS`, "running", "none" if it is blocked outside any call, or else "other"
    arguments: tuple[int, ...] = ()  # all six, if it is in a call
    stack: int = 0
    instruction: int = 0


class Call(NamedTuple):
    """What a thread waits for. Without the right to trace it, as under Yama, only the name is known."""

    name: Name
    descriptors: tuple[int, ...] | None = None
    timed: bool | None = None
    target: int | None = None  # the child, or for a shared futex its value, which for a join is a thread id
    address: int | None = None  # of a futex behind the C library's semaphore, as a Python lock is


def read_syscall(procfs: Procfs, pid: int, thread: int) -> Syscall:
    """The call that a thread is in. Raises PermissionError without the right to trace it."""
    if not (text := procfs.read(pid, f"task/{thread}/syscall")):
        raise ProcessLookupError(thread)
    number, *words = text.split()
    if number == b"running":
        return Syscall("running")
    *arguments, stack, instruction = (int(word, 16) for word in words)
    name = "none" if int(number) == _NO_CALL else _CALLS.get(int(number), "other")
    return Syscall(name, tuple(arguments), stack, instruction)


def kernel_function(procfs: Procfs, pid: int, thread: int) -> str:
    """The kernel function in which a thread sleeps, or "" if it is awake or the kernel does not say."""
    function = procfs.read(pid, f"task/{thread}/wchan").decode(errors="replace")
    return "" if function == "0" else function


def read_memory(procfs: Procfs, thread: int, address: int, size: int) -> bytes:
    """Bytes of a thread's memory. There are fewer than `size` where the mapping ends."""
    if address >> 63:
        raise OSError(f"{address:#x} is not a user-space address")
    with open(f"{procfs.root}/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def blocked_call(procfs: Procfs, pid: int, thread: int) -> Call:
    """What a thread waits for, from its system call or else from its kernel function."""
    with contextlib.suppress(OSError):
        call = read_syscall(procfs, pid, thread)
        if call.name == "running":
            return Call("running")
        if call.name not in {"none", "other"}:
            return _decoded(procfs, thread, call.name, call.arguments)
    try:
        function = kernel_function(procfs, pid, thread)
    except OSError:
        function = ""
    if not function:
        return Call("unknown")
    return Call(next((name for name, parts in _FUNCTIONS if any(p in function for p in parts)), "other"))


def _decoded(procfs: Procfs, thread: int, name: str, arguments: tuple[int, ...]) -> Call:
    first, second, third, fourth, fifth, _ = arguments
    match name:
        case "read" | "write" | "accept":
            return Call(name, (_int(first),))
        case "sleep" | "signal" | "flock":
            return Call(name)
        case "epoll" | "epoll2":
            return Call("epoll", (_int(first),), _int(fourth) >= 0 if name == "epoll" else bool(fourth))
        case "poll" | "ppoll":
            entries = _buffer(procfs, thread, first, 8 * min(second & 0xFFFFFFFF, MAX_DESCRIPTORS))
            polled = tuple(number for number, events in struct.iter_unpack("ihxx", entries) if events)
            return Call("poll", polled, _int(third) >= 0 if name == "poll" else bool(third))
        case "select":
            count = max(0, min(_int(first), MAX_DESCRIPTORS))
            bits = 0
            for address in filter(None, (second, third)):
                bits |= int.from_bytes(_buffer(procfs, thread, address, (count + 7) // 8), "little")
            return Call("poll", tuple(number for number in range(count) if bits >> number & 1), bool(fifth))
        case "wait4":
            return Call("wait", target=_int(first))
        case "waitid":
            return Call("wait", target=_int(second) if first == _P_PID else None)
    is_libc = second & 0x7F == _FUTEX_WAIT_BITSET  # OpenMP waits in a way of its own
    value = None if second & FUTEX_PRIVATE else _int(third)
    return Call("futex", timed=bool(fourth), target=value, address=first if is_libc else None)


def _int(register: int) -> int:
    return (register & 0x7FFFFFFF) - (register & 0x80000000)


def _buffer(procfs: Procfs, thread: int, address: int, size: int) -> bytes:
    found = read_memory(procfs, thread, address, size) if size else b""
    if len(found) < size:
        raise OSError(f"thread {thread} has left its call")
    return found
