"""Tells when a signal can reach a Python's main thread and change nothing.

A signal ends a system call early. CPython makes its own calls again, but a library's native code may not,
and `signal.pause` is meant to return. So jobtop looks at what the thread waits in, and at who called that.
"""

import contextlib
import os
import re
import struct
from typing import Literal, NamedTuple

from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.syscalls import Syscall, blocked_call, read_memory, read_syscall

# The C library's wrappers take 15 words at most, so the address that they return to lies among these.
STACK_WORDS = 32

_INTERPRETER = re.compile(r"/(lib)?python[^/]*$|/lib-dynload/(?!_ctypes)")
_C_LIBRARY = re.compile(r"/(libc[.-]|libpthread[.-]|ld-)[^/]*$")
# The end of an x86-64 call: a direct one, or an indirect one with each length of operand.
_CALL = re.compile(rb"(\xe8.{4}|\xff[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7](.{0,2}|.{4,5}))\Z", re.DOTALL)
_LONGEST_CALL = 7
_SWITCHES = re.compile(rb"\nvoluntary_ctxt_switches:\s+(\d+)")


Moment = Literal["running", "waiting"]

# A call that has moved some bytes returns their count and is not made again, so no write is among these.
_REPEATED_CALLS = frozenset({"read", "accept", "poll", "epoll", "sleep", "wait", "futex", "flock", "input"})
_MSG_WAITALL = 0x100


class _Progress(NamedTuple):
    switches: int  # times that it has gone to sleep
    user_ticks: int
    kernel_ticks: int


class MainThread:
    """One process's main thread, as seen over several reads. Its methods raise ProcessLookupError."""

    def __init__(self, procfs: Procfs, pid: int) -> None:
        self._procfs, self._pid = procfs, pid
        self._first: _Progress | None = None
        self._running: _Progress | None = None  # at the last read, if it was running then
        self._code: list[tuple[int, int, str]] = []
        self._judged: dict[Syscall, bool] = {}

    def moment_for(self, signal: int) -> Moment | None:
        """What the thread does, if the signal would be harmless now. Ask every few milliseconds.

        It counts as running if it will be back in Python code soon.
        """
        procfs, pid = self._procfs, self._pid
        if read_credentials(procfs, pid).blocks(signal):
            return None
        switches = _SWITCHES.search(procfs.status(pid, f"task/{pid}/"))
        fields = procfs.stat_fields(pid, f"task/{pid}/")
        now = _Progress(int(switches[1]) if switches else 0, int(fields[11]), int(fields[12]))
        self._first = self._first or now
        before, self._running = self._running, now if fields[0] == b"R" else None
        if self._running:
            # One that has just woken is about to wait again, and one in the kernel may be in a long write.
            computes = before and now.switches == before.switches and now.user_ticks > before.user_ticks
            return "running" if computes else None
        return self._blocked(now != self._first, has_threads=int(fields[17]) > 1, stopped=fields[0] == b"T")

    def _blocked(self, progressed: bool, has_threads: bool, stopped: bool) -> Moment | None:
        try:
            registers = read_syscall(self._procfs, self._pid, self._pid)
        except OSError:
            registers = None
        if registers and registers.name == "none":  # stopped between two calls
            return "running"
        call = blocked_call(self._procfs, self._pid, self._pid)
        if not registers:
            # Without ptrace rights the caller cannot be seen, but a wait that keeps ending is made in a loop.
            return "running" if progressed and call.name in {*_REPEATED_CALLS, "unknown"} else None
        over = stopped and call.name in {"write", "other"}  # the stop has already ended it
        if not (over or call.name in _REPEATED_CALLS) or registers.name == "running":
            return None
        arguments = registers.arguments
        is_pause = call.name == "poll" and not any(arguments[:3]) and not call.timed
        # The garbage of the threads that it waits for is theirs, and may object to being finalized here.
        joins = call.name == "futex" and has_threads and not progressed
        if is_pause or joins or (call.name == "read" and arguments[3] == _MSG_WAITALL):
            return None
        with contextlib.suppress(OSError):
            if self._judged.get(registers) is not False:
                self._judged = {registers: self._called_by_interpreter(registers)}
            if self._judged[registers] and read_syscall(self._procfs, self._pid, self._pid) == registers:
                return "running" if over else "waiting"
        return None

    def _called_by_interpreter(self, registers: Syscall) -> bool:
        """Whether all code that the top of the stack may return to is CPython's or the C library's."""
        self._code = self._code or self._read_code()
        layout = struct.Struct(f"{STACK_WORDS}P")
        top = read_memory(self._procfs, self._pid, registers.stack, layout.size)
        words = registers.instruction, *layout.unpack(top.ljust(layout.size, b"\0"))
        files = {
            file
            for start, end, file in self._code
            for word in words
            if start <= word < end and (word == registers.instruction or self._may_return_to(word))
        }
        callers = [file for file in files if not _C_LIBRARY.search(file)]
        return bool(callers) and all(map(_INTERPRETER.search, callers))

    def _may_return_to(self, address: int) -> bool:
        """Whether a call ends there. An old pointer that an int has half overwritten can point into code."""
        if os.uname().machine != "x86_64":
            return True
        try:
            before = read_memory(self._procfs, self._pid, address - _LONGEST_CALL, _LONGEST_CALL)
        except OSError:
            return True
        return len(before) < _LONGEST_CALL or bool(_CALL.search(before))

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
