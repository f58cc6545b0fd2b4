"""Finds a running CPython's version and its queue of pending calls, and proves that both are as expected.

It only reads. Whatever it cannot prove raises UnprovenError.
"""

import contextlib
import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from jobtop.sample.process import ProcessId
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.cpython_layouts import LAYOUTS, MAIN_CAPACITY
from jobtop.sources.process.elf import X86_64, Image, Memory
from jobtop.sources.process.py_spy import why_denied

SCRATCH_SIZE = 1024  # a header, and the text of one call
HEADER = struct.Struct("<8sI4x")  # MAGIC, and the queue's `last` after jobtop's latest call
MAGIC = b"jobtop\0\1"
MAX_THREADS = 10_000

_TRACER = re.compile(rb"\nTracerPid:\s+([1-9]\d*)")
# Never unloaded, and glibc makes no use of the end of their data. It does use the end of its loader's.
_LASTING = re.compile(r"lib(c|m|dl|util|pthread)[.-]|.*\.cpython-3\d+-")
_GLIBC = re.compile(r"libc\.so\.6|libc-2\.\d+\.so")
_ODD_BUILDS = {
    "_Py_NegativeRefcount": "debug",
    "_Py_ForgetReference": "reference-tracing",
    "_Py_DecRefShared": "free-threaded",
    "_Py_stats": "profiling",
    "_py_stats": "profiling",
}


class UnprovenError(Exception):
    """The text goes after the name of the process."""

    def __init__(self, reason: str, way_out: str | None = None) -> None:
        super().__init__(reason)
        self.way_out = way_out  # if there is an easier one than to start the job again


class Runtime(NamedTuple):
    image: Image
    address: int  # of _PyRuntime
    minor: int  # 8 stands for anything older too


@contextlib.contextmanager
def examine(
    procfs: Procfs, process: ProcessId, mode: int = os.O_RDONLY
) -> Iterator[tuple[Memory, "Queue | None"]]:
    """Open the memory of a Python that can be made to run code, and find its queue.

    From 3.14 on it needs none, as it has `sys.remote_exec`. This may block, and may raise ProcessLookupError.
    """
    pid = process.pid
    try:
        memory = Memory(f"{procfs.root}/{pid}", mode)
    except PermissionError:
        reason, _, way_out = why_denied().partition("; ")
        raise UnprovenError(reason, way_out) from None
    with contextlib.closing(memory):
        credentials, executable = read_credentials(procfs, pid), procfs.link(pid, "exe")
        tracer = _TRACER.search(procfs.status(pid))
        if not (current := procfs.current(process)):  # it proves whose memory is open
            raise ProcessLookupError(pid)
        if tracer:
            raise UnprovenError(f"pid {int(tracer[1])} traces it", "detach that debugger first")
        if current.state == "stopped":
            raise UnprovenError("is stopped", "continue it first")
        if credentials.set_id:
            raise UnprovenError("runs with more than one user or group id")
        try:
            runtime = _find_runtime(memory, executable)
            yield (
                memory,
                Queue(memory, runtime, credentials.inner_pid) if runtime.minor <= max(LAYOUTS) else None,
            )
        except ValueError:
            raise UnprovenError(
                "is a build of Python whose memory is not laid out as jobtop knows it"
            ) from None


def _find_runtime(memory: Memory, executable: str) -> Runtime:
    name = os.path.basename(executable).removesuffix(" (deleted)")
    images = _images(memory, re.compile(rf"libpython|{re.escape(name)}$"))
    found = [(image, address) for image in images if (address := image.symbol("_PyRuntime"))]
    if len(found) != 1:
        raise UnprovenError("is not a 64-bit CPython 3.9 or newer that jobtop can find its way in")
    [(image, address)] = found
    if version := image.symbol("Py_Version"):  # from 3.11 on
        release, _, minor, _ = memory.unpack("4B", version)
        if release != 0xF0 and minor in LAYOUTS:
            raise UnprovenError(f"is a pre-release of Python 3.{minor}")
    else:
        minor = 10 if image.symbol("Py_NewRef") else 9 if image.symbol("PyCMethod_New") else 8
    return Runtime(image, address, minor)


def _images(memory: Memory, names: re.Pattern[str]) -> Iterator[Image]:
    for mapping in memory.mappings:
        if mapping.offset == 0 and names.match(mapping.name):
            with contextlib.suppress(ValueError):
                yield Image(memory, mapping)


class Queue:
    """The main thread's queue of pending calls in CPython 3.9 to 3.13, and room for the text of a call.

    It raises ValueError where the memory does not fit the layout.
    """

    def __init__(self, memory: Memory, runtime: Runtime, inner_pid: int) -> None:
        self._memory, self._runtime, self._inner_pid = memory, runtime, inner_pid
        self.minor = runtime.minor
        self.function = self._check_build()
        self.layout = LAYOUTS[self.minor]
        self._interpreter = memory.number("Q", runtime.address + self.layout.main_interpreter)
        self.check_running()
        self.address = self._find_queue()
        self.breaker = self._find_breaker()
        self.scratch = self._find_scratch()
        if not all(map(memory.is_private_data, (self.address, self.breaker))):
            raise ValueError("it is not in the process's own data")
        self.check_unused()

    def check_running(self) -> list[tuple[int, bytes]]:
        """Returns what must be at which address for the runtime to be still running."""
        at, runtime = self.layout, self._runtime.address
        running = [(runtime + at.initialized, struct.pack("i", 1)), (runtime + at.finalizing, bytes(8))]
        if any(self._memory.read(address, len(data)) != data for address, data in running):
            raise UnprovenError("its Python is starting or exiting", "try again if it goes on running")
        return running

    def indexes(self) -> tuple[int, int]:
        """The slot of the next call to run, and the first free slot. They are equal if it is empty."""
        first, last = self._memory.unpack("ii", self.address + self.layout.first)
        return first, last

    def check_unused(self) -> None:
        """jobtop cannot take the queue's lock, so it may write only where nothing else queues calls."""
        at, (first, last) = self.layout, self.indexes()
        _, ours = HEADER.unpack(self._memory.read(self.scratch, HEADER.size))
        slots = self._memory.read(self.address + at.calls, at.slots * at.slot_size)
        words = {word for (word,) in struct.iter_unpack("Q", slots)}
        if not (
            0 <= last < at.slots
            and ours in (last, (last + 1) % at.slots)  # the header is written first
            and first in (last, (last - 1) % at.slots)
            and words <= {0, self.function, self.scratch + HEADER.size}
        ):
            raise UnprovenError(
                "uses Python's queue of pending calls itself, which jobtop cannot share safely"
            )

    def _check_build(self) -> int:
        image = self._runtime.image
        if self.minor not in LAYOUTS:
            raise UnprovenError("is older than Python 3.9")
        if image.machine != X86_64:
            raise UnprovenError("is not for x86-64, the one CPU on which adding a hook is proven")
        if kind := next((kind for name, kind in _ODD_BUILDS.items() if image.symbol(name)), None):
            raise UnprovenError(f"is a {kind} build of Python")
        if not any(_GLIBC.fullmatch(mapping.name) for mapping in self._memory.mappings):
            raise UnprovenError("does not use glibc, the one C library with which adding a hook is proven")
        if not (function := image.symbol("PyRun_SimpleString")):
            raise ValueError("it lacks a part of the C API")
        return function

    def _find_queue(self) -> int:
        at, runtime, number = self.layout, self._runtime.address, self._memory.number
        if number("Q", self._interpreter + at.runtime) != runtime:
            raise ValueError("the interpreter does not point back at its runtime")
        if number("Q", runtime + at.interpreters) != self._interpreter:
            raise UnprovenError("has more than one Python interpreter")
        base = runtime if self.minor >= 12 else self._interpreter
        [queue] = [  # or ValueError
            queue
            for queue in (base + offset for offset in at.queues)
            if at.capacity is None or number("i", queue + at.capacity) == MAIN_CAPACITY
            if at.lock is None or self._memory.is_private_data(number("Q", queue + at.lock))
        ]
        return queue

    def _find_breaker(self) -> int:
        at, number = self.layout, self._memory.number
        if at.recursion_limit is not None:
            breaker = self._interpreter + at.breaker
            if number("i", breaker) not in (0, 1) or number("i", self._interpreter + at.recursion_limit) < 2:
                raise ValueError("it is not a flag beside the recursion limit")
            return breaker
        # Not the runtime's main_tstate, which a fork from another thread leaves pointing at freed memory.
        state = number("Q", self._interpreter + at.threads)
        for _ in range(MAX_THREADS):
            if number("Q", state + at.thread_id) == self._inner_pid:
                return state + at.breaker
            state = number("Q", state + at.next_thread)
        raise ValueError("no thread is the main one")

    def _find_scratch(self) -> int:
        """The last bytes of a library's last page of data, where nothing of the library's lies."""
        free = None
        for image in (self._runtime.image, *_images(self._memory, _LASTING)):
            for room in image.unused_ends():
                if len(room) >= SCRATCH_SIZE:
                    content = self._memory.read(start := room.stop - SCRATCH_SIZE, SCRATCH_SIZE)
                    if content.startswith(MAGIC):
                        return start
                    free = free or (None if any(content) else start)
        if not free:
            raise UnprovenError("has no unused memory to hold jobtop's call")
        return free
