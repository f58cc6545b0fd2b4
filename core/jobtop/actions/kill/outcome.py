"""What a kill reports."""

from signal import SIGKILL, SIGTERM

from msgspec import Struct

from jobtop.actions.base import Outcome
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.text import counted, signal_name
from jobtop.units import MIB, format_size

ENDING_SIGNALS = (SIGTERM, SIGKILL)  # any other is sent once, and nothing follows it


class ZombieError(RefusedError):
    """The target is a zombie, which only its parent can remove.

    `parent` is None if that may not be killed.
    """

    def __init__(self, message: str, parent: ProcessId | None = None) -> None:
        super().__init__(message)
        self.parent = parent


class Target(Struct, frozen=True):
    pid: int
    start_time: float
    name: str
    command: tuple[str, ...]  # secrets masked; empty if it could not be read in time
    user: str
    uid: int
    memory: int  # RSS, so a sum over targets is only an upper bound

    @property
    def id(self) -> ProcessId:
        return ProcessId(self.pid, self.start_time)


class Remaining(Struct, frozen=True):
    """A process that is spared or that survived, and why."""

    pid: int
    start_time: float
    name: str
    reason: str  # follows the process's name: "belongs to root"

    @property
    def id(self) -> ProcessId:
        return ProcessId(self.pid, self.start_time)

    def __str__(self) -> str:
        return f"pid {self.pid} ({self.name}) {self.reason}"


class KillOutcome(Outcome, frozen=True):
    signal: int
    targets: tuple[ProcessId, ...]  # the plan's, and their descendants that were born since
    ended: tuple[ProcessId, ...]
    survivors: tuple[Remaining, ...] = ()  # for a signal that need not end them: those it did not reach
    spared: tuple[Remaining, ...] = ()
    forced: int = 0  # how many of those that ended needed SIGKILL
    freed: int | None = None  # the fall in the node's heap and shared memory
    gpu_freed: int | None = None

    def summary(self) -> str:
        if self.signal in ENDING_SIGNALS:
            forced = f" ({self.forced:,} needed SIGKILL)" if self.forced else ""
            parts = [f"{counted(len(self.ended), 'process')} ended{forced}"]
            parts += [f"{len(self.survivors):,} survived"] if self.survivors else []
        else:
            reached = counted(len(self.targets) - len(self.survivors), "process")
            parts = [f"{signal_name(self.signal)} was sent to {reached}"]
            parts += [f"{len(self.ended):,} ended"] if self.ended else []
            parts += [f"{len(self.survivors):,} could not be signalled"] if self.survivors else []
        parts += [f"{len(self.spared):,} spared"] if self.spared else []
        sizes = {"RAM": self.freed, "GPU memory": self.gpu_freed}
        # Less than 1 MiB is within the error of the kernel's counters.
        if back := [f"{format_size(size)} of {kind}" for kind, size in sizes.items() if size and size >= MIB]:
            parts.append(f"{' and '.join(back)} came back")
        return "; ".join(parts)
