"""The three steps of every action. They are plain data, so that they can be sent to another host."""

from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from jobtop.config import Config


class Outcome(Struct, frozen=True):
    """What an action did, measured afterwards."""

    def summary(self) -> str:
        raise NotImplementedError

    def for_log(self) -> object:
        """What the audit log keeps of it."""
        return self


OutcomeT = TypeVar("OutcomeT", bound=Outcome)


class Plan(Struct, Generic[OutcomeT], frozen=True, tag=True):
    """Exactly what an action would do."""

    action: ClassVar[str]

    def apply(self, config: Config) -> OutcomeT:
        """Carry it out; only the gate calls this. It checks the machine again, since a plan may be old."""
        raise NotImplementedError


PlanT = TypeVar("PlanT", bound=Plan[Any])


class Request(Struct, Generic[PlanT], frozen=True, tag=True):
    """What someone asked for."""

    action: ClassVar[str]

    def plan(self, config: Config) -> PlanT:
        """Work out the plan, and change nothing. Only the gate calls this."""
        raise NotImplementedError
