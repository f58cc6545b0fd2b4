"""Kill: ends processes and their descendants, and nothing else."""

import math
from signal import SIGTERM
from typing import ClassVar

from jobtop.actions.base import Plan, Request
from jobtop.actions.kill.outcome import KillOutcome, Remaining, Target, ZombieError
from jobtop.actions.signals import check_signal
from jobtop.config import Config
from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId

__all__ = ["GRACE", "KillOutcome", "KillPlan", "KillRequest", "Remaining", "Target", "ZombieError"]

GRACE = 10.0


class KillPlan(Plan[KillOutcome], frozen=True):
    action: ClassVar[str] = "kill"

    targets: tuple[Target, ...]  # oldest first
    spared: tuple[Remaining, ...] = ()
    warnings: tuple[str, ...] = ()  # that a supervisor may undo the kill; they are shown first
    notes: tuple[str, ...] = ()
    tree: bool = True
    signal: int = int(SIGTERM)
    grace: float = GRACE
    job: str | None = None
    all_users: bool = False

    def apply(self, config: Config) -> KillOutcome:
        from jobtop.actions.kill.apply import apply_plan

        _check(self.signal, self.grace)
        return apply_plan(self)


class KillRequest(Request[KillPlan], frozen=True):
    """A request to kill.

    SIGTERM is followed by SIGKILL after `grace` seconds; any other signal is sent once.
    """

    action: ClassVar[str] = "kill"

    processes: tuple[ProcessId, ...]
    tree: bool = True  # with their descendants
    signal: int = int(SIGTERM)
    grace: float = GRACE
    job: str | None = None  # the id of the job that `processes` make up
    all_users: bool = False  # with the descendants that belong to other users

    def plan(self, config: Config) -> KillPlan:
        from jobtop.actions.kill.planning import make_plan

        _check(self.signal, self.grace)
        return make_plan(self)


def _check(signal: int, grace: float) -> None:
    check_signal(signal)
    if not 0 <= grace < math.inf:
        raise BadInputError(f"the grace period must be 0 seconds or more, not {grace}")
