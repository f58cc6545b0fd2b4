"""GC: makes a process collect its garbage, by a method that is proven to fit it, and measures the result."""

from signal import valid_signals
from typing import ClassVar

from jobtop.actions.base import Plan, Request
from jobtop.actions.gc.outcome import NOTHING, Collection, GcOutcome, Target
from jobtop.config import Config
from jobtop.config.gc import GcConfig
from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId

__all__ = ["NOTHING", "Collection", "GcOutcome", "GcPlan", "GcRequest", "Target"]


class GcPlan(Plan[GcOutcome], frozen=True):
    action: ClassVar[str] = "gc"

    targets: tuple[Target, ...]
    skipped: tuple[str, ...] = ()  # why each of the other processes cannot collect
    cuda: bool = False
    automatic: bool = False
    auto_percent: float = GcConfig().auto_percent  # as the targets' host has it, for a screen's auto-GC

    def apply(self, config: Config) -> GcOutcome:
        from jobtop.actions.gc.apply import apply_plan

        for target in self.targets:
            _check(target.signal)
        return apply_plan(self)


class GcRequest(Request[GcPlan], frozen=True):
    """A request to collect in each of these processes that can. It is refused if none can."""

    action: ClassVar[str] = "gc"

    processes: tuple[ProcessId, ...]
    signal: int | None = None  # for a program that has its own handler
    cuda: bool = False  # also empty PyTorch's CUDA cache
    automatic: bool = False  # nobody is watching or waiting: use hooks alone, and give them longer

    def plan(self, config: Config) -> GcPlan:
        from jobtop.actions.gc.planning import make_plan

        _check(self.signal)
        return make_plan(self, config)


def _check(signal: int | None) -> None:
    if signal is not None and signal not in valid_signals():
        raise BadInputError(f"{signal} is not a signal")
