"""What a collection is aimed at, and what came of it."""

from typing import Literal

from msgspec import Struct

from jobtop.actions.base import Outcome
from jobtop.sample.process import ProcessId
from jobtop.text import counted
from jobtop.units import MIB, format_size

NOTHING = MIB  # a process's memory moves by less than this on its own

Method = Literal["hook", "jcmd", "late-hook", "remote-exec", "signal"]
Result = Literal["freed", "nothing", "pending", "refused"]


class Target(Struct, frozen=True):
    process: ProcessId
    name: str
    way: Method
    how: str  # the method, in words
    signal: int | None = None
    warning: str | None = None  # how it could harm the process; someone must accept that first

    def __str__(self) -> str:
        return f"{self.name} {self.process.pid}: {self.how}"


class Collection(Struct, frozen=True):
    process: ProcessId
    name: str
    outcome: Result
    freed: int
    reason: str
    seconds: float = 0.0  # that it took, if it has finished
    cuda_freed: int | None = None  # as PyTorch reports it
    ended: bool = False  # the process did, meanwhile

    @property
    def finished(self) -> bool:
        return self.outcome in ("freed", "nothing") and not self.ended

    def __str__(self) -> str:
        return f"{self.name} {self.process.pid}: {self.reason}"


class GcOutcome(Outcome, frozen=True):
    collections: tuple[Collection, ...]

    @property
    def outcome(self) -> Result:
        found = {collection.outcome for collection in self.collections}
        ranked: tuple[Result, ...] = ("pending", "freed", "nothing")
        return next((result for result in ranked if result in found), "refused")

    @property
    def freed(self) -> int:
        return sum(collection.freed for collection in self.collections)

    def summary(self) -> str:
        if len(self.collections) == 1:
            return str(self.collections[0])
        outcomes = [collection.outcome for collection in self.collections]
        asked = counted(len(outcomes), "process")
        rest = "".join(f", {outcomes.count(r)} {r}" for r in ("pending", "refused") if r in outcomes)
        return f"asked {asked} to collect: freed {format_size(self.freed) if self.freed else 'nothing'}{rest}"
