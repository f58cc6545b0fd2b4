"""The kill dialog."""

from collections.abc import Iterable
from signal import SIGTERM
from typing import ClassVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType
from textual.widgets import Button

from jobtop.actions.kill import KillOutcome, KillPlan, KillRequest, Remaining, Target, ZombieError
from jobtop.actions.kill.outcome import ENDING_SIGNALS
from jobtop.actions.reset import ResetPlan
from jobtop.actions.reset.leftovers import leftovers
from jobtop.errors import RefusedError
from jobtop.feed import Feed
from jobtop.text import counted, printable, signal_name
from jobtop.units import format_duration, format_size
from jobtop_tui.drawing.action_targets import ActionTargets
from jobtop_tui.drawing.styled_text import Line, clip, crop, inset
from jobtop_tui.drawing.table import named_command
from jobtop_tui.ui.screens.action_dialog import ActionDialog
from jobtop_tui.ui.screens.choice import choose
from jobtop_tui.ui.screens.dialog import button
from jobtop_tui.ui.screens.reset import ResetDialog
from jobtop_tui.ui.screens.signals import SIGNALS


class KillDialog(ActionDialog[KillRequest]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "scope", show=False),
        Binding("s", "signal", show=False),
        Binding("a", "users", show=False),
    ]

    def __init__(self, feed: Feed, chosen: ActionTargets) -> None:
        request = KillRequest(tuple(process.id for process in chosen.processes), job=chosen.job)
        super().__init__(f"Kill {chosen.title}", feed, request, destructive=True)
        self._resets: list[ResetPlan] = []  # for metadata files that the kill has left stale

    def buttons(self) -> Iterable[Button]:
        yield button("", "apply", danger=True)
        yield from (button("", action) for action in ("parent", "reset", "scope", "signal", "users"))

    def labels(self) -> dict[str, str | None]:
        shown, request = self.shown, self.request
        plan = shown if isinstance(shown, KillPlan) else None
        parent = shown.parent if isinstance(shown, ZombieError) and not self.started else None
        choosing = not self.started and not isinstance(shown, RefusedError)
        verb = "Kill" if request.signal in ENDING_SIGNALS else "Signal"
        offers_users = choosing and (request.all_users or (plan and plan.spared))
        return {
            "apply": f"{verb} {len(plan.targets):,}" if plan else None,
            "parent": f"See its parent, pid {parent.pid}" if parent else None,
            "reset": "See the reset" if self._resets else None,
            "scope": f"t {'with tree' if request.tree else 'alone'}"
            if choosing and not request.job
            else None,
            "signal": f"s {signal_name(request.signal)}" if choosing else None,
            "users": f"a {'all users' if request.all_users else 'one user'}" if offers_users else None,
        }

    def lines(self, width: int) -> list[Line]:
        shown = self.shown
        if isinstance(shown, KillPlan):
            return _plan_lines(shown, width)
        if not isinstance(shown, KillOutcome):
            return super().lines(width)
        stale = f"{counted(len(self._resets), 'metadata file')} of this job can now be reset."
        return [
            *inset(shown.summary(), width, "bad strong" if shown.survivors else "good strong"),
            *(inset(stale, width, "warn") if self._resets else []),
            *_remaining("Survived", shown.survivors, width),
            *_remaining("Spared", shown.spared, width),
        ]

    def progress(self, plan: KillPlan) -> str:
        waiting = f" SIGKILL follows in {format_duration(plan.grace)}." if plan.signal == SIGTERM else ""
        return f"Sending {signal_name(plan.signal)} to {counted(len(plan.targets), 'process')}.{waiting}"

    def apply_plan(self, plan: KillPlan) -> KillOutcome:
        ends = plan.signal in ENDING_SIGNALS
        before = self.feed.metadata_near(tuple(target.id for target in plan.targets)) if ends else {}
        outcome = self.feed.apply(plan)
        self._resets = leftovers(before, outcome.ended, self.feed.plan)
        return outcome

    def action_scope(self) -> None:
        if self.request.job is None:
            self.plan(replace(self.request, tree=not self.request.tree))

    def action_signal(self) -> None:
        def chosen(number: int) -> None:
            self.plan(replace(self.request, signal=number))

        if self.query_one("#signal").display:
            self.set_focus(self.query_one("#cancel"))  # so that a second Enter confirms nothing
            choose(self.app, "Send which signal?", SIGNALS, self.request.signal, chosen)

    def action_users(self) -> None:
        if self.query_one("#users").display:
            self.plan(replace(self.request, all_users=not self.request.all_users))

    def action_parent(self) -> None:
        if isinstance(self.shown, ZombieError) and (parent := self.shown.parent):
            self._frame.border_title = f"Kill the zombie's parent, pid {parent.pid}"
            self.plan(replace(self.request, processes=(parent,), tree=False, job=None))

    def action_reset(self) -> None:
        if self.is_active:
            self.app.switch_screen(ResetDialog(self.feed, self._resets))


def _plan_lines(plan: KillPlan, width: int) -> list[Line]:
    what = f"{signal_name(plan.signal)} to {counted(len(plan.targets), 'process')}"
    then = f", then SIGKILL to any left after {format_duration(plan.grace)}" if plan.signal == SIGTERM else ""
    return [
        *(line for warning in plan.warnings for line in inset(warning, width, "warn strong")),
        *inset(f"{what}{then}.", width, "strong"),
        *(line for note in plan.notes for line in inset(note, width, "warn")),
        [],
        [(f" {'PID':>7} {'USER':<8} {'RSS':>5}  COMMAND", "muted")],
        *(_target_line(target, width) for target in plan.targets),
        *_remaining("Spared", plan.spared, width),
    ]


def _target_line(target: Target, width: int) -> Line:
    figures = f" {target.pid:>7} {clip(printable(target.user), 8):<8} {format_size(target.memory):>5}  "
    return crop([(figures, ""), *named_command(target.name, target.command)], width)


def _remaining(title: str, processes: tuple[Remaining, ...], width: int) -> list[Line]:
    lines = [line for process in processes for line in inset(str(process), width)]
    return [[], [(f" {title}", "warn strong")], *lines] if lines else []
