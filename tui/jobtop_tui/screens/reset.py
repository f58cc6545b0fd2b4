"""Shows the exact change to each metadata file, makes it when told to, and reports how that went."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ClassVar, TypeVar

from textual.binding import Binding, BindingType
from textual.widgets import Button

from jobtop.actions.reset import ResetOutcome, ResetPlan, ResetRequest
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.text import counted, printable
from jobtop_tui.drawing.lines import Line, inset
from jobtop_tui.drawing.metadata import TONES, evidence
from jobtop_tui.screens.dialog import Dialog, button
from jobtop_tui.threads import in_thread

T = TypeVar("T")


class ResetDialog(Dialog[bool]):
    """A plan that needs force is held back until the user turns that on. The result is whether any ran."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("f", "force", show=False)]

    def __init__(self, feed: Feed, subjects: Sequence[ResetRequest | ResetPlan]) -> None:
        self._undo = subjects[0].undo
        super().__init__("Undo a reset" if self._undo else "Reset metadata", destructive=True)
        self._feed, self._subjects = feed, subjects
        self._plans: list[ResetPlan] = []
        self._outcomes: list[ResetOutcome] = []
        self._refusals: list[str] = []
        self._busy: str | None = "Checking…"
        self._forced = self._started = False

    def buttons(self) -> Iterable[Button]:
        return button("", "apply", danger=True), button("", "force")

    def on_mount(self) -> None:
        self._show()
        self.run_worker(self._plan())

    def lines(self, width: int) -> list[Line]:
        if self._busy:
            return inset(self._busy, width)
        blocks = [inset(refusal, width, "warn") for refusal in self._refusals]
        if self._started:
            blocks += [_outcome_lines(outcome, width) for outcome in self._outcomes]
        else:
            blocks += [self._plan_lines(plan, width) for plan in self._plans]
            advice = dict.fromkeys(line for plan in self._ready() for line in plan.advice)
            blocks += [inset(line, width, "warn") for line in advice]
        return [line for block in blocks for line in ([], *block)][1:]

    def action_force(self) -> None:
        if not self._started:
            self._forced = not self._forced and any(plan.force for plan in self._plans)
            self._show()

    def action_apply(self) -> None:
        if not (self._started or self._busy) and (plans := self._ready()):
            self._started, self._busy = True, f"Writing {counted(len(plans), 'file')}…"
            self._show()
            self.app.run_worker(self._apply(plans))  # the app's, so that it outlives this dialog

    def action_cancel(self) -> None:
        if self.is_active:
            self.dismiss(self._started)

    def _ready(self) -> list[ResetPlan]:
        return [plan for plan in self._plans if self._forced or not plan.force]

    async def _plan(self) -> None:
        for subject in self._subjects:
            if isinstance(subject, ResetPlan):
                self._plans.append(subject)
            else:
                self._plans += await self._attempt(partial(self._feed.plan, subject))
        self._busy = None
        self._show()

    async def _apply(self, plans: list[ResetPlan]) -> None:
        app, self._refusals = self.app, []
        for plan in plans:
            self._outcomes += await self._attempt(partial(self._feed.apply, plan))
        self._busy = None
        if self in app.screen_stack:
            self._show()
        else:
            written = sum(outcome.verified for outcome in self._outcomes)
            done = f"{written:,} of {counted(len(plans), 'file')} written."
            app.notify(printable(" ".join([done, *self._refusals[:1]])), markup=False)

    async def _attempt(self, call: Callable[[], T]) -> list[T]:
        try:
            return [await in_thread(call)]
        except (RefusedError, BadInputError) as error:
            self._refusals.append(str(error))
            return []

    def _show(self) -> None:
        choosing = not (self._started or self._busy)
        ready = len(self._ready()) if choosing else 0
        forceable = choosing and any(plan.force for plan in self._plans)
        self.reload(
            cancel="Close" if self._started else "Cancel",
            apply=f"{'Restore' if self._undo else 'Reset'} {ready:,}" if ready else None,
            force=f"f force: {'on' if self._forced else 'off'}" if forceable else None,
        )

    def _plan_lines(self, plan: ResetPlan, width: int) -> list[Line]:
        lines: list[Line] = []
        if file := plan.file:
            held = ": left alone unless forced" if plan.force and not self._forced else ""
            lines += inset(f"{file.verdict} ({file.format}){held}", width, TONES[file.verdict])
            lines += evidence(file, width)
        for line in plan.lines():
            lines += inset(line, width, "" if line.startswith(" ") else "strong")
        return lines


def _outcome_lines(outcome: ResetOutcome, width: int) -> list[Line]:
    lines = inset(outcome.summary(), width, "good" if outcome.verified else "warn")
    return lines + [line for backup in outcome.backups for line in inset(f"backup: {backup}", width, "muted")]
