"""The gate for a remote host: an action passes this jobtop's read-only mode, then the remote gate."""

import logging
from typing import Any, cast

from msgspec.structs import replace

from jobtop.actions import audit
from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.actions.gate import Gate
from jobtop.actions.kill import KillPlan
from jobtop.actions.table import ACTIONS
from jobtop.config import Config
from jobtop.errors import RefusedError
from jobtop.masking import mask
from jobtop.remote.host import Host, LostAnswerError
from jobtop.remote.rpc import Admit, ApplyAction, PlanAction

_log = logging.getLogger(__name__)


class UnknownOutcomeError(LostAnswerError):
    """An action was sent, and it may or may not have been carried out."""


class RemoteGate(Gate):
    """Sends actions to a host. The remote jobtop logs them, so this logs only what that cannot know."""

    def __init__(self, config: Config, host: Host) -> None:
        super().__init__(config)
        self._host = host

    def admit(self, action: str) -> None:
        super().admit(action)
        self._host.ask(Admit(action), type(None))

    def plan(self, request: Request[PlanT]) -> PlanT:
        super().admit(request.action)
        plan: object = self._host.ask(PlanAction(request), ACTIONS[request.action].plan)
        if isinstance(plan, KillPlan):  # an earlier remote jobtop masks less
            plan = replace(plan, targets=tuple(replace(t, command=mask(t.command)) for t in plan.targets))
        return cast("PlanT", plan)

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT:
        super().admit(plan.action)
        try:
            return cast("OutcomeT", self._host.ask(ApplyAction(plan), ACTIONS[plan.action].outcome))
        except LostAnswerError as error:
            audit.log(plan.action, "unknown", on=self._host.name, reason=str(error), plan=plan)
            raise UnknownOutcomeError(
                f"the outcome of the {plan.action} is unknown, and it is not sent again ({error})"
            ) from None
        except (KeyboardInterrupt, SystemExit):
            audit.log(plan.action, "unknown", on=self._host.name, reason="interrupted", plan=plan)
            _log.warning("the %s was already sent to %s, and may go on there", plan.action, self._host.name)
            raise

    def refuse(self, action: str, reason: str, plan: Plan[Any] | None = None) -> RefusedError:
        audit.log(action, "refused", on=self._host.name, reason=reason, **({"plan": plan} if plan else {}))
        return RefusedError(reason)
