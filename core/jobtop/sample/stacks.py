"""The stacks and variables of Python processes."""

from typing import Literal

from msgspec import Struct

from jobtop.sample.process import ProcessId

ThreadWait = Literal[
    "running", "stopped", "disk", "timer", "signal", "child", "lock", "file-lock", "connection",
    "input", "read", "write", "poll", "unknown",
]  # fmt: skip


class Frame(Struct, frozen=True, gc=False, array_like=True):
    """One call in a Python stack."""

    file: str
    line: int
    function: str
    library: bool = False  # it is part of Python or of an installed package


class Thread(Struct, frozen=True, omit_defaults=True):
    """One Python thread, over several looks."""

    name: str
    frames: tuple[Frame, ...]  # the innermost first, from the deepest function that it never left
    main: bool = False
    held: bool = False  # its stack was the same at every look, or it ran within one function
    lines: int = 1  # how many lines of that function it was seen at
    wait: ThreadWait = "unknown"  # at most of the looks
    cpu_percent: float | None = None
    wakes: int | None = None  # between the first look and the last
    runs: int | None = None  # the times that it has been put on a CPU in its life
    written: int | None = None  # bytes, between the first look and the last
    holds_gil: bool = False  # at most of the looks


class ProcessStacks(Struct, frozen=True, omit_defaults=True):
    """The Python threads of one process, or why they could not be read."""

    process: ProcessId
    clock: float
    threads: tuple[Thread, ...] = ()
    reason: str | None = None
    python: bool = True  # as far as is known
    wait: ThreadWait = "unknown"  # of the main thread, where there are no stacks


class Local(Struct, frozen=True):
    """A local variable, with its secrets masked. It is never recorded."""

    file: str
    function: str
    name: str
    value: str
