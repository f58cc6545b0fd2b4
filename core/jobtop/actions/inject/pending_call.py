"""Makes CPython 3.9 to 3.13 run a text, by writing one entry into its queue of pending calls.

That stops no thread, sends no signal and touches no register.
"""

import contextlib
import os
import struct
import subprocess
import sys

from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.process.cpython import HEADER, MAGIC, SCRATCH_SIZE, Queue
from jobtop.sources.process.elf import Memory

# Bits of 3.13's eval breaker: calls, and also signals and an asynchronous exception, in case the write
# overwrites one of those. Each only makes the thread look, and a request for the GIL is made again.
_LOOK_AT_EVERYTHING = 2 | 4 | 8

# A queue with only some of the writes would stay wrong for good, so they are made by a process that the death
# of jobtop does not stop. It has no other thread to delay it between its last checks and the writes.
_WRITER = """
import posix, sys
memory, (expected, writes) = int(sys.argv[1]), eval(sys.argv[2])
if all(posix.pread(memory, len(data), address) == data for address, data in expected):
    for address, data in writes:
        posix.pwrite(memory, data, address)
"""


class PendingCall:
    as_script = False

    def __init__(self, proc: TargetProcess, memory: Memory, queue: Queue) -> None:
        self._proc, self._memory, self._queue = proc, memory, queue

    def send(self, text: str) -> None:
        queue, at = self._queue, self._queue.layout
        body, address = text.encode() + b"\0", queue.scratch + HEADER.size
        if HEADER.size + len(body) > SCRATCH_SIZE:
            raise RefusedError(f"{self._proc} has no room for jobtop's call")
        first, last = queue.indexes()
        expected = [*queue.check_running(), (queue.address + at.first, struct.pack("ii", first, last))]
        queue.check_unused()
        following = (last + 1) % at.slots if first == last else last
        writes = [(queue.scratch, HEADER.pack(MAGIC, following) + body)]
        if first == last:  # else an earlier call of jobtop's still waits there, and will run the new text
            if queue.minor >= 13:  # where the flag is a count
                expected.append((queue.address + at.flag, bytes(4)))
            writes += [
                (queue.address + at.calls + at.slot_size * last, struct.pack("QQ", queue.function, address)),
                (queue.address + at.last, struct.pack("i", following)),
                (queue.address + at.flag, struct.pack("i", 1)),
            ]
        self._write(expected, writes)

    def is_taken(self) -> bool:
        """Whether the call has left the queue. Until then, it asks the main thread to look there."""
        first, last = self._queue.indexes()
        if first == last:
            return True
        # A waiting thread looks when it next takes the GIL, and the breaker would only slow the others.
        if self._proc.procfs.stat_fields(self._proc.pid, f"task/{self._proc.pid}/")[0] == b"R":
            self._queue.check_running()
            breaker = _LOOK_AT_EVERYTHING if self._queue.minor >= 13 else 1
            with contextlib.suppress(OSError):  # it has just ended, which the next look tells
                os.pwrite(self._memory.descriptor, bytes([breaker]), self._queue.breaker)
        return False

    def close(self) -> None:
        """A call that is left in the queue does nothing, since its text has a deadline."""

    def _write(self, expected: list[tuple[int, bytes]], writes: list[tuple[int, bytes]]) -> None:
        descriptor = self._memory.descriptor
        command = [sys.executable, "-I", "-S", "-c", _WRITER, str(descriptor), repr((expected, writes))]
        try:
            subprocess.run(
                command,
                pass_fds=[descriptor],
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
        except (OSError, subprocess.CalledProcessError):
            self._proc.check_alive()
            raise RefusedError(f"the memory of {self._proc} could not be written") from None
