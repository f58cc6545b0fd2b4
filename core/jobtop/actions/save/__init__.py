"""Save: sends a checkpoint signal, once, to the ranks that catch it."""

from typing import ClassVar

from msgspec import Struct

from jobtop.actions.base import Outcome, Plan, Request
from jobtop.actions.kill.outcome import Remaining
from jobtop.actions.signals import check_signal
from jobtop.config import Config
from jobtop.sample.process import ProcessId
from jobtop.text import counted, signal_name


class SaveTarget(Struct, frozen=True):
    process: ProcessId
    name: str
    command: tuple[str, ...]
    user: str
    rank: int | None = None


class SaveOutcome(Outcome, frozen=True):
    signal: int
    signalled: tuple[ProcessId, ...]
    failed: tuple[Remaining, ...] = ()  # the targets that did not get it
    reason: str | None = None

    def summary(self) -> str:
        sent = f"{signal_name(self.signal)} was sent to {counted(len(self.signalled), 'process')}"
        why = f", because {self.reason}" if self.reason else ""
        missed = f"; {len(self.failed):,} did not get it" if self.failed else ""
        return f"{sent}{why}{missed}. Only the job's own log shows whether it wrote a checkpoint."


class SavePlan(Plan[SaveOutcome], frozen=True):
    action: ClassVar[str] = "save"

    signal: int
    targets: tuple[SaveTarget, ...]
    skipped: tuple[Remaining, ...] = ()  # the ranks that cannot be given it
    notes: tuple[str, ...] = ()
    reason: str | None = None

    def apply(self, config: Config) -> SaveOutcome:
        from jobtop.actions.save.sending import apply_plan

        check_signal(self.signal)
        return apply_plan(self)


class SaveRequest(Request[SavePlan], frozen=True):
    """A request to signal the ranks among these processes and their descendants."""

    action: ClassVar[str] = "save"

    processes: tuple[ProcessId, ...]
    signal: int
    reason: str | None = None  # why jobtop sends it by itself

    def plan(self, config: Config) -> SavePlan:
        from jobtop.actions.save.sending import make_plan

        check_signal(self.signal)
        return make_plan(self)
