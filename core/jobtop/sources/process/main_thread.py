"""Tells when a signal can reach a Python's main thread and change nothing.

A signal ends a system call early. CPython makes its own calls again, but a library's native code may not,
and `signal.pause` is meant to return. So jobtop looks at what the thread waits in, and at who called that.
"""

import os
import platform
import re
import struct
from typing import NamedTuple

from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs

# The C library's wrappers take 15 words at most, so the address that they return to lies among these.
STACK_WORDS = 32

_INTERPRETER = re.compile(r"/(lib)?python[^/]*$|/lib-dynload/(?!_ctypes)")
_C_LIBRARY = re.compile(r"/(libc[.-]|libpthread[.-]|ld-)[^/]*$")
_SWITCHES = re.compile(rb"\nvoluntary_ctxt_switches:\s+(\d+)")


class _Calls(NamedTuple):
    futex: int
    signal_waits: tuple[int, ...]  # pause, rt_sigsuspend and rt_sigtimedwait
    ppoll: int  # with no descriptor and no timeout, it is `pause` where the kernel has none


_CALLS = {
    "x86_64": _Calls(202, (34, 130, 128), 271),
    "aarch64": _Calls(98, (133, 137), 73),
    "ppc64le": _Calls(221, (29, 178, 176), 281),
}
_NO_CALL = -1


class MainThread:
    """One process's main thread, as seen over several looks. Its methods raise ProcessLookupError."""

    def __init__(self, procfs: Procfs, pid: int) -> None:
        self._procfs, self._pid = procfs, pid
        self._first_progress: tuple[int, float] | None = None
        self._ran_since: int | None = None
        self._code: list[tuple[int, int, str]] = []
        self._judged: dict[bytes, bool] = {}

    def can_take(self, signal: int) -> bool:
        """Whether the signal would be harmless now. Ask every few milliseconds until it is."""
        if read_credentials(self._procfs, self._pid).blocks(signal):
            return False
        status = self._procfs.status(self._pid, f"task/{self._pid}/")
        thread = self._procfs.parse_stat(
            self._pid, self._procfs.read_stat(self._pid, f"task/{self._pid}/"), None
        )
        switches = int(found[1]) if (found := _SWITCHES.search(status)) else 0
        self._first_progress = self._first_progress or (switches, thread.cpu_seconds)
        came_round = (switches, thread.cpu_seconds) != self._first_progress
        ran_since, self._ran_since = self._ran_since, switches if thread.state == "running" else None
        if thread.state == "running":
            return ran_since == switches  # one that has only just woken is about to wait again
        try:
            return self._waits_harmlessly(leaves_work_to_others=thread.threads > 1 and not came_round)
        except (OSError, KeyError):
            # Without ptrace rights the call cannot be seen, but a wait that keeps ending is made in a loop.
            return came_round

    def _waits_harmlessly(self, leaves_work_to_others: bool) -> bool:
        calls, call = _CALLS[platform.machine()], self._procfs.read(self._pid, "syscall")
        if call.startswith(b"running"):
            return False
        number, *arguments, stack, instruction = (int(word, 0) for word in call.split())
        if number == _NO_CALL:
            return True
        if number in calls.signal_waits or (number == calls.ppoll and not any(arguments[:3])):
            return False
        # The garbage of the threads that it waits for is theirs, and may object to being finalized here.
        if number == calls.futex and leaves_work_to_others:
            return False
        if self._judged.get(call) is False:
            return False
        self._judged = {call: self._called_by_interpreter(stack, instruction)}
        return self._judged[call] and self._procfs.read(self._pid, "syscall") == call

    def _called_by_interpreter(self, stack: int, instruction: int) -> bool:
        """Whether all code that the top of the stack refers to is CPython's or the C library's."""
        self._code = self._code or self._read_code()
        layout = struct.Struct(f"{STACK_WORDS}P")
        with open(f"{self._procfs.root}/{self._pid}/mem", "rb", buffering=0) as memory:
            words = layout.unpack(os.pread(memory.fileno(), layout.size, stack).ljust(layout.size, b"\0"))
        files = {
            file for start, end, file in self._code for word in (instruction, *words) if start <= word < end
        }
        callers = [file for file in files if not _C_LIBRARY.search(file)]
        return bool(callers) and all(map(_INTERPRETER.search, callers))

    def _read_code(self) -> list[tuple[int, int, str]]:
        """The start, end and file of each executable mapping."""
        with open(f"{self._procfs.root}/{self._pid}/maps", errors="replace") as lines:
            rows = [line.rstrip("\n").split(maxsplit=5) for line in lines]
        return [
            (int(start, 16), int(end, 16), "".join(row[5:]))
            for row in rows
            if "x" in row[1] and row[5:] != ["[vdso]"]
            for start, _, end in [row[0].partition("-")]
        ]
