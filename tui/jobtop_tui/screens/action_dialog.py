"""A dialog that shows a request's plan, applies exactly that plan when told to, and shows the outcome."""

from functools import partial
from typing import Any, Generic, TypeVar

from jobtop.actions.steps import Outcome, Plan, Request
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.text import printable
from jobtop_tui.drawing.lines import Line, inset
from jobtop_tui.screens.dialog import Dialog
from jobtop_tui.threads import in_thread

RequestT = TypeVar("RequestT", bound=Request[Any])


class ActionDialog(Dialog[None], Generic[RequestT]):
    """A subclass extends `lines` for its plan and its outcome, and gives `labels` and `progress`."""

    def __init__(self, title: str, feed: Feed, request: RequestT, *, destructive: bool = False) -> None:
        super().__init__(title, destructive=destructive)
        self.feed, self.request = feed, request
        self.shown: Plan[Any] | Outcome | Exception | str = ""
        self.started = False

    def labels(self) -> dict[str, str | None]:
        """For each button by its action, given what is shown. None hides one."""
        raise NotImplementedError

    def progress(self, plan: Any) -> str:
        """What to say while the plan is being applied."""
        raise NotImplementedError

    def work_out(self, request: RequestT) -> Plan[Any]:
        """Called in a thread."""
        plan: Plan[Any] = self.feed.plan(request)
        return plan

    def carry_out(self, plan: Any) -> Outcome:
        """Called in a thread."""
        outcome: Outcome = self.feed.apply(plan)
        return outcome

    def lines(self, width: int) -> list[Line]:
        return inset(str(self.shown), width, "warn" if isinstance(self.shown, Exception) else "muted")

    def on_mount(self) -> None:
        self.plan(self.request)

    def plan(self, request: RequestT) -> None:
        """The old plan goes at once, so that it cannot be applied under the new choices."""
        if not self.started:
            self.request = request
            self.present("Finding the targets…")
            self.run_worker(self._plan(request), exclusive=True)

    def present(self, shown: Plan[Any] | Outcome | Exception | str) -> None:
        self.shown = shown
        self.reload(**{"cancel": "Close" if self.started else "Cancel", **self.labels()})

    def action_apply(self) -> None:
        if isinstance(plan := self.shown, Plan) and not self.started:
            self.started = True
            self.present(self.progress(plan))
            self.app.run_worker(self._apply(plan))  # the app's, so that it outlives this dialog

    async def _plan(self, request: RequestT) -> None:
        try:
            self.present(await in_thread(partial(self.work_out, request)))
        except (RefusedError, BadInputError) as error:
            self.present(error)

    async def _apply(self, plan: Plan[Any]) -> None:
        app = self.app
        result: Outcome | Exception
        try:
            result = await in_thread(partial(self.carry_out, plan))
        except (RefusedError, BadInputError) as error:
            result = error
        if self in app.screen_stack:
            self.present(result)
        else:
            app.notify(
                printable(result.summary() if isinstance(result, Outcome) else str(result)), markup=False
            )
