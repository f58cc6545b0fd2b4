"""The gate that every action passes: it enforces read-only mode and keeps the audit log."""

from typing import Any

from jobtop.actions import audit
from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError


class Gate:
    def __init__(self, config: Config) -> None:
        self._config = config

    def plan(self, request: Request[PlanT]) -> PlanT:
        try:
            self._admit(request.action)
            return request.plan(self._config)
        except RefusedError as refusal:
            audit.log(request.action, "refused", reason=str(refusal), request=request)
            raise

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT:
        try:
            self._admit(plan.action)
            # Logged first, so that an action leaves a trace even if jobtop dies half way.
            audit.log(plan.action, "started", plan=plan)
            outcome = plan.apply(self._config)
        except (RefusedError, BadInputError) as refusal:
            audit.log(plan.action, "refused", reason=str(refusal), plan=plan)
            raise
        audit.log(plan.action, "done", summary=outcome.summary(), outcome=outcome.for_log())
        return outcome

    def admit(self, action: str) -> None:
        """Refuse in read-only mode, before a command spends time on choosing its targets."""
        try:
            self._admit(action)
        except RefusedError as refusal:
            raise self.refuse(action, str(refusal)) from None

    def refuse(self, action: str, reason: str, plan: Plan[Any] | None = None) -> RefusedError:
        """Log the caller's own refusal, such as of a plan that nobody confirmed. Returns the error."""
        audit.log(action, "refused", reason=reason, **({"plan": plan} if plan else {}))
        return RefusedError(reason)

    def _admit(self, action: str) -> None:
        if self._config.read_only:
            source = self._config.read_only_source
            raise RefusedError(f"{action} is refused: jobtop is read-only{f' ({source})' if source else ''}")
