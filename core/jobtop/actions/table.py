"""The table of actions. A new action is listed here once, and can then be sent to another host."""

from typing import TYPE_CHECKING, Any, NamedTuple, Union

from jobtop.actions.base import Outcome, Plan, Request
from jobtop.actions.gc import GcOutcome, GcPlan, GcRequest
from jobtop.actions.heap import HeapOutcome, HeapPlan, HeapRequest
from jobtop.actions.kill import KillOutcome, KillPlan, KillRequest
from jobtop.actions.locals import LocalsOutcome, LocalsPlan, LocalsRequest
from jobtop.actions.reset import ResetOutcome, ResetPlan, ResetRequest
from jobtop.actions.save import SaveOutcome, SavePlan, SaveRequest


class Action(NamedTuple):
    """The structs of one action's three steps."""

    request: type[Request[Any]]
    plan: type[Plan[Any]]
    outcome: type[Outcome]


ACTIONS = {
    action.request.action: action
    for action in (
        Action(KillRequest, KillPlan, KillOutcome),
        Action(GcRequest, GcPlan, GcOutcome),
        Action(ResetRequest, ResetPlan, ResetOutcome),
        Action(LocalsRequest, LocalsPlan, LocalsOutcome),
        Action(SaveRequest, SavePlan, SaveOutcome),
        Action(HeapRequest, HeapPlan, HeapOutcome),
    )
}

if TYPE_CHECKING:
    AnyRequest = Request[Any]
    AnyPlan = Plan[Any]
else:  # msgspec needs the union to decode one by its tag
    AnyRequest = Union[tuple(action.request for action in ACTIONS.values())]  # noqa: UP007
    AnyPlan = Union[tuple(action.plan for action in ACTIONS.values())]  # noqa: UP007
