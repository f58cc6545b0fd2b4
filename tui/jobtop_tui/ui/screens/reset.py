"""Shows the exact change to each metadata file, makes it when told to, and reports how that went."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType
from textual.widgets import Button

from jobtop.actions.base import Outcome, Plan, Request
from jobtop.actions.reset import ResetOutcome, ResetPlan, ResetRequest
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.text import counted, printable
from jobtop_tui.drawing.metadata import STYLES, evidence
from jobtop_tui.drawing.styled_text import Line, inset, paragraph
from jobtop_tui.ui.screens.action_dialog import ActionDialog
from jobtop_tui.ui.screens.dialog import button

T = TypeVar("T")


class _Outcomes(Outcome, frozen=True):
    each: tuple[ResetOutcome, ...]
    refusals: tuple[str, ...]

    def tally(self) -> str:
        written, tried = sum(outcome.verified for outcome in self.each), len(self.each) + len(self.refusals)
        return f"{written:,} of {counted(tried, 'file')} written."

    def summary(self) -> str:
        return " ".join([self.tally(), *self.refusals[:1]])


class _Plans(Plan[_Outcomes], frozen=True):
    action: ClassVar[str] = "reset"

    each: tuple[ResetPlan, ...]
    refusals: tuple[str, ...]
    forced: bool = False

    def ready(self) -> list[ResetPlan]:
        """The plans to apply. One that needs force is held back until the user turns that on."""
        return [plan for plan in self.each if self.forced or not plan.force]


class _Requests(Request[_Plans], frozen=True):
    each: tuple[ResetRequest | ResetPlan, ...]


class ResetDialog(ActionDialog[_Requests]):
    """The reset dialog. Each file goes to the feed by itself, so that one refusal holds up no other."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("f", "force", show=False)]

    def __init__(self, feed: Feed, subjects: Iterable[ResetRequest | ResetPlan]) -> None:
        request = _Requests(tuple(subjects))
        self._undo = request.each[0].undo
        super().__init__("Undo a reset" if self._undo else "Reset metadata", feed, request, destructive=True)

    def buttons(self) -> Iterable[Button]:
        return button("", "apply", danger=True), button("", "force")

    def labels(self) -> dict[str, str | None]:
        plans = self.shown if isinstance(self.shown, _Plans) else _Plans((), ())
        ready, forceable = len(plans.ready()), any(plan.force for plan in plans.each)
        return {
            "apply": f"{'Restore' if self._undo else 'Reset'} {ready:,}" if ready else None,
            "force": f"f force: {'on' if plans.forced else 'off'}" if forceable else None,
        }

    def lines(self, width: int) -> list[Line]:
        shown = self.shown
        if not isinstance(shown, _Plans | _Outcomes):
            return super().lines(width)
        blocks = [inset(refusal, width, "warn") for refusal in shown.refusals]
        if isinstance(shown, _Outcomes):
            blocks.insert(0, inset(shown.tally(), width, "strong"))
            blocks += [_outcome_lines(outcome, width) for outcome in shown.each]
        else:
            # Above the list, which may be too long to show at once.
            advice = dict.fromkeys(line for plan in shown.ready() for line in plan.advice)
            blocks.append([line for sentence in advice for line in inset(sentence, width, "warn")])
            blocks += [_plan_lines(plan, shown.forced, width) for plan in shown.each]
        return [line for block in blocks if block for line in ([], *block)][1:]

    def progress(self, plan: _Plans) -> str:
        return f"Writing {counted(len(plan.ready()), 'file')}…"

    def make_plan(self, request: _Requests) -> _Plans:
        return _Plans(
            *_each(lambda it: it if isinstance(it, ResetPlan) else self.feed.plan(it), request.each)
        )

    def apply_plan(self, plan: _Plans) -> _Outcomes:
        return _Outcomes(*_each(self.feed.apply, plan.ready()))

    def action_force(self) -> None:
        if isinstance(self.shown, _Plans) and self.labels()["force"]:
            self.present(replace(self.shown, forced=not self.shown.forced))


def _each(step: Callable[[Any], T], subjects: Iterable[object]) -> tuple[tuple[T, ...], tuple[str, ...]]:
    """Run a step on each subject, and return the results and the refusals."""
    results, refusals = [], []
    for subject in subjects:
        try:
            results.append(step(subject))
        except (RefusedError, BadInputError) as error:
            refusals.append(str(error))
    return tuple(results), tuple(refusals)


def _plan_lines(plan: ResetPlan, forced: bool, width: int) -> list[Line]:
    lines: list[Line] = []
    if file := plan.file:
        held = ": left alone unless forced" if plan.force and not forced else ""
        lines += inset(f"{file.verdict} ({file.format}){held}", width, STYLES[file.verdict])
        lines += evidence(file, width)
    for line in plan.lines():
        style, lead = ("", "   ") if line.startswith(" ") else ("strong", " ")
        lines += paragraph(printable(line.lstrip()), width, style, (lead, ""))
    return lines


def _outcome_lines(outcome: ResetOutcome, width: int) -> list[Line]:
    lines = inset(outcome.summary(), width, "good" if outcome.verified else "warn")
    return lines + [line for backup in outcome.backups for line in inset(f"backup: {backup}", width, "muted")]
