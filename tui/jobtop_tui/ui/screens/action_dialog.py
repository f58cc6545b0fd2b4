"""A dialog that shows a request's plan, applies exactly that plan when told to, and shows the outcome."""

from collections.abc import Awaitable
from functools import partial
from typing import Any, Generic, TypeVar

from jobtop.actions.base import Outcome, Plan, Request
from jobtop.actions.finishing import Confirmed
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.text import printable
from jobtop_tui.drawing.styled_text import Line, inset
from jobtop_tui.ui.input_queue import PlanShown
from jobtop_tui.ui.screens.dialog import Dialog
from jobtop_tui.ui.threads import in_thread
from jobtop_tui.ui.workers import start_worker

RequestT = TypeVar("RequestT", bound=Request[Any])


class ActionDialog(Dialog[None], Generic[RequestT]):
    """The base of the action dialogs. A subclass extends `lines`, and gives `labels` and `progress`."""

    def __init__(self, title: str, feed: Feed, request: RequestT, *, destructive: bool = False) -> None:
        super().__init__(title, destructive=destructive)
        self.feed, self.request = feed, request
        self.shown: Plan[Any] | Outcome | Exception | str = ""
        self.started = False
        self._destructive = destructive

    def labels(self) -> dict[str, str | None]:
        """The label of each button, by its action. None hides a button."""
        raise NotImplementedError

    def progress(self, plan: Any) -> str:
        """What to say while the plan is being applied."""
        raise NotImplementedError

    def make_plan(self, request: RequestT) -> Plan[Any]:
        """Ask the feed for a plan. This runs in a thread."""
        plan: Plan[Any] = self.feed.plan(request)
        return plan

    def apply_plan(self, plan: Any) -> Outcome:
        """Have the feed apply a plan. This runs in a thread."""
        outcome: Outcome = self.feed.apply(plan)
        return outcome

    def lines(self, width: int) -> list[Line]:
        return inset(str(self.shown), width, "warn" if isinstance(self.shown, Exception) else "muted")

    def on_mount(self) -> None:
        self.plan(self.request)

    def plan(self, request: RequestT) -> None:
        """Plan a request. The old plan is dropped at once, so it cannot be applied under the new choices."""
        if not self.started:
            self.request = request
            self.present("Finding the targets…")
            start_worker(self, partial(self._plan, request), exclusive=True)

    def present(self, shown: Plan[Any] | Outcome | Exception | str) -> None:
        self.shown = shown
        self.reload(**{"cancel": "Close" if self.started else "Cancel", **self.labels()})

    def action_apply(self) -> None:
        if isinstance(plan := self.shown, Plan) and not self.started:
            self.started = True
            self.present(self.progress(plan))
            # It starts here, since a quit would cancel a worker that has yet to run.
            confirmed = Confirmed(plan) if self._destructive else None
            result = in_thread(partial(self._apply, plan, confirmed))
            start_worker(self.app, partial(self._report, result))  # on the app, to outlive this dialog

    async def _plan(self, request: RequestT) -> None:
        try:
            self.present(await in_thread(partial(self.make_plan, request)))
            self.app.post_message(PlanShown())
        except (RefusedError, BadInputError) as error:
            self.present(error)

    def _apply(self, plan: Plan[Any], confirmed: Confirmed | None) -> Outcome | Exception:
        result: Outcome | Exception | str = ""
        try:
            result = self.apply_plan(plan)
        except (RefusedError, BadInputError) as error:
            result = error
        finally:
            if confirmed:
                confirmed.end(_summary(result))
        return result

    async def _report(self, pending: Awaitable[Outcome | Exception]) -> None:
        app = self.app
        result = await pending
        if self in app.screen_stack:
            self.present(result)
        else:
            app.notify(printable(_summary(result)), markup=False)


def _summary(result: Outcome | Exception | str) -> str:
    return result.summary() if isinstance(result, Outcome) else str(result)
