"""The kill dialog. What it applies is exactly the plan that it shows."""

from collections.abc import Iterable
from functools import partial
from signal import SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGUSR1, SIGUSR2
from typing import ClassVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType
from textual.widgets import Button

from jobtop.actions.kill import KillOutcome, KillPlan, KillRequest, Remaining, Target, ZombieError
from jobtop.actions.kill.outcome import ENDING_SIGNALS
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.text import command_line, counted, printable, signal_name
from jobtop.units import format_duration, format_size
from jobtop_tui.drawing.lines import Line, clip, crop, paragraph
from jobtop_tui.drawing.selection import Selection
from jobtop_tui.drawing.table import LONGEST_COMMAND
from jobtop_tui.screens.dialog import Dialog, button
from jobtop_tui.threads import in_thread

SIGNALS = [int(number) for number in (SIGTERM, SIGKILL, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGSTOP, SIGCONT)]


class KillDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "scope", show=False),
        Binding("s", "signal", show=False),
        Binding("a", "users", show=False),
    ]

    def __init__(self, feed: Feed, selection: Selection) -> None:
        super().__init__(f"Kill {selection.title}", destructive=True)
        self._feed = feed
        self._request = KillRequest(tuple(process.id for process in selection.processes), job=selection.job)
        self._shown: KillPlan | KillOutcome | Exception | str = ""
        self._started = False

    def buttons(self) -> Iterable[Button]:
        yield button("", "apply", danger=True)
        yield from (button("", action) for action in ("parent", "scope", "signal", "users"))

    def on_mount(self) -> None:
        self._plan(self._request)

    def lines(self, width: int) -> list[Line]:
        shown = self._shown
        if isinstance(shown, KillPlan):
            return _plan_lines(shown, width)
        if isinstance(shown, KillOutcome):
            summary = _text(shown.summary(), width, "bad strong" if shown.survivors else "good strong")
            return (
                summary
                + _remaining("Survived", shown.survivors, width)
                + _remaining("Spared", shown.spared, width)
            )
        return _text(str(shown), width, "warn" if isinstance(shown, Exception) else "muted")

    def action_scope(self) -> None:
        if self._request.job is None:
            self._plan(replace(self._request, tree=not self._request.tree))

    def action_signal(self) -> None:
        following = SIGNALS[(SIGNALS.index(self._request.signal) + 1) % len(SIGNALS)]
        self._plan(replace(self._request, signal=following))

    def action_users(self) -> None:
        if self.query_one("#users").display:
            self._plan(replace(self._request, all_users=not self._request.all_users))

    def action_parent(self) -> None:
        if isinstance(self._shown, ZombieError) and (parent := self._shown.parent):
            self._frame.border_title = f"Kill the zombie's parent, pid {parent.pid}"
            self._plan(replace(self._request, processes=(parent,), tree=False, job=None))

    def action_apply(self) -> None:
        if isinstance(plan := self._shown, KillPlan) and not self._started:
            self._started = True
            waiting = f" They have {format_duration(plan.grace)} to end." if plan.signal == SIGTERM else ""
            self._show(
                f"Sending {signal_name(plan.signal)} to {counted(len(plan.targets), 'process')}.{waiting}"
            )
            self.app.run_worker(self._apply(plan))  # the app's, so that it outlives this dialog

    def _plan(self, request: KillRequest) -> None:
        async def work_out() -> None:
            try:
                self._show(await in_thread(partial(self._feed.plan, request)))
            except (RefusedError, BadInputError) as error:
                self._show(error)

        if not self._started:
            self._request = request
            self._show("Finding the targets…")
            self.run_worker(work_out, exclusive=True)  # type: ignore[arg-type]

    async def _apply(self, plan: KillPlan) -> None:
        app = self.app
        result: KillOutcome | Exception
        try:
            result = await in_thread(partial(self._feed.apply, plan))
        except (RefusedError, BadInputError) as error:
            result = error
        if self in app.screen_stack:
            self._show(result)
        else:
            app.notify(
                printable(result.summary() if isinstance(result, KillOutcome) else str(result)), markup=False
            )

    def _show(self, shown: KillPlan | KillOutcome | Exception | str) -> None:
        self._shown, request = shown, self._request
        plan = shown if isinstance(shown, KillPlan) else None
        parent = shown.parent if isinstance(shown, ZombieError) and not self._started else None
        choosing = not self._started and not isinstance(shown, ZombieError)
        verb = "Kill" if request.signal in ENDING_SIGNALS else "Signal"
        crosses = choosing and (request.all_users or (plan and plan.spared))
        self.reload(
            cancel="Close" if self._started else "Cancel",
            apply=f"{verb} {len(plan.targets):,}" if plan else None,
            parent=f"See its parent, pid {parent.pid}" if parent else None,
            scope=f"t {'with tree' if request.tree else 'alone'}" if choosing and not request.job else None,
            signal=f"s {signal_name(request.signal)}" if choosing else None,
            users=f"a {'all users' if request.all_users else 'one user'}" if crosses else None,
        )


def _text(text: str, width: int, tone: str = "") -> list[Line]:
    return paragraph(printable(text), width, tone, (" ", ""))


def _plan_lines(plan: KillPlan, width: int) -> list[Line]:
    what = f"{signal_name(plan.signal)} to {counted(len(plan.targets), 'process')}"
    then = f", then SIGKILL to any left after {format_duration(plan.grace)}" if plan.signal == SIGTERM else ""
    return [
        *_text(f"{what}{then}.", width, "strong"),
        *(line for note in plan.notes for line in _text(note, width, "warn")),
        [],
        [(f" {'PID':>7} {'USER':<8} {'MEM':>5}  COMMAND", "muted")],
        *(_target_line(target, width) for target in plan.targets),
        *_remaining("Spared", plan.spared, width),
    ]


def _target_line(target: Target, width: int) -> Line:
    command, name = command_line(target.command)[:LONGEST_COMMAND], printable(target.name)
    facts = f" {target.pid:>7} {clip(printable(target.user), 8):<8} {format_size(target.memory):>5}  "
    return crop([(facts, ""), (f"{name}  ", ""), (command, "muted")], width)


def _remaining(title: str, processes: tuple[Remaining, ...], width: int) -> list[Line]:
    lines = [line for process in processes for line in _text(str(process), width)]
    return [[], [(f" {title}", "warn strong")], *lines] if lines else []
