"""The census: runs inside Python processes, and says what holds their growing memory."""

import math
from typing import ClassVar

from jobtop.actions.base import Plan, Request
from jobtop.actions.heap.outcome import Cause, HeapOutcome, Holder, ProcessMemory
from jobtop.actions.inject import Route
from jobtop.config import Config
from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId

__all__ = ["SECONDS", "Cause", "HeapOutcome", "HeapPlan", "HeapRequest", "Holder", "ProcessMemory"]

SECONDS = 6.0  # between the first count and the last; with the counts themselves, a census stays within 10 s
MIN_SECONDS, MAX_SECONDS = 0.5, 3600.0


class HeapPlan(Plan[HeapOutcome], frozen=True):
    action: ClassVar[str] = "census"

    targets: tuple[Route, ...]
    skipped: tuple[str, ...] = ()  # why each of the other Python processes cannot be looked at
    seconds: float = SECONDS
    id: str = ""
    stops: bool = False  # it only ends the census that has this id

    def stopping(self) -> "HeapPlan":
        """The plan that ends this one early, on whichever host it runs."""
        return HeapPlan((), id=self.id, stops=True)

    def apply(self, config: Config) -> HeapOutcome:
        from jobtop.actions.heap.apply import apply_plan

        _check(self.seconds)
        return apply_plan(self)


class HeapRequest(Request[HeapPlan], frozen=True):
    """A request for a census in each of these processes that can take one. It is refused if none can."""

    action: ClassVar[str] = "census"

    processes: tuple[ProcessId, ...]  # those that are not Python are passed over
    seconds: float = SECONDS  # how long to watch for growth

    def plan(self, config: Config) -> HeapPlan:
        from jobtop.actions.heap.planning import make_plan

        _check(self.seconds)
        return make_plan(self)


def _check(seconds: float) -> None:
    if not (math.isfinite(seconds) and MIN_SECONDS <= seconds <= MAX_SECONDS):
        raise BadInputError(f"a census watches for {MIN_SECONDS:g} to {MAX_SECONDS:g} s, not for {seconds:g}")
