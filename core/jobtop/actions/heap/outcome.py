"""What a census found. All text in it is masked and printable."""

from typing import Literal

from msgspec import Struct

from jobtop.actions.base import Outcome
from jobtop.text import counted

Cause = Literal["held", "garbage", "fragmented", "native", "none", "unknown"]


class Holder(Struct, frozen=True):
    """A variable that grows, or for garbage, a class whose objects wait for the collector."""

    name: str
    growth: float | None  # bytes a second, in RAM
    file: str | None = None  # with `line`, where it probably grows
    line: int | None = None
    size: int | None = None  # bytes in RAM at the last count
    gpu_growth: float | None = None  # the same two for tensors on a GPU
    gpu_size: int | None = None
    contents: str | None = None  # such as "49 to 187 tensors, each a view that keeps 256K"


class ProcessMemory(Struct, frozen=True):
    """The verdict on one process. As JSON, it is one entry of `memory`."""

    pid: int
    cause: Cause
    summary: str  # one sentence, which does not name the process
    holders: tuple[Holder, ...] = ()  # the largest first
    evidence: tuple[str, ...] = ()
    remedy: str | None = None
    growth: float | None = None  # of the whole process, in bytes a second
    name: str = ""
    start_time: float | None = None

    @property
    def found(self) -> bool:
        """Whether the census found something wrong."""
        return self.cause not in ("none", "unknown")

    @property
    def order(self) -> tuple[bool, bool, float]:
        """Sorts those with a cause first, of them those with a holder, and then the fastest growing."""
        return not self.found, not self.holders, -(self.growth or 0)


class HeapOutcome(Outcome, frozen=True):
    memory: tuple[ProcessMemory, ...]  # in their `order`; empty if it was stopped
    skipped: tuple[str, ...] = ()  # why each of the other Python processes was not looked at

    @property
    def found(self) -> bool:
        return any(entry.found for entry in self.memory)

    def summary(self) -> str:
        if not self.memory:
            return "the census was told to stop"
        first = next((entry for entry in self.memory if entry.cause != "none"), self.memory[0])
        if len(self.memory) == 1:
            return first.summary
        if first.cause == "none":
            return f"memory did not grow steadily in {counted(len(self.memory), 'Python process')}"
        return f"{first.name} {first.pid}: {first.summary}"
