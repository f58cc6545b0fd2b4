"""The GC dialog."""

from collections.abc import Iterable, Mapping
from signal import SIGUSR1, SIGUSR2
from typing import ClassVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType
from textual.widgets import Button

from jobtop.actions.gc import GcOutcome, GcPlan, GcRequest
from jobtop.sample.process import ProcessId
from jobtop.text import counted, printable, signal_name
from jobtop.units import format_size
from jobtop_tui.drawing.action_targets import ActionTargets, titles_of
from jobtop_tui.drawing.styled_text import Line, inset
from jobtop_tui.ui.screens.action_dialog import ActionDialog
from jobtop_tui.ui.screens.dialog import button
from jobtop_tui.ui.screens.gc_state import GcState

SIGNALS = [None, int(SIGUSR1), int(SIGUSR2)]
MAX_SKIPPED = 5
_STYLES = {"freed": "good", "nothing": "", "pending": "warn", "refused": "bad"}


class GcDialog(ActionDialog[GcRequest]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "signal", show=False),
        Binding("c", "cuda", show=False),
        Binding("a", "auto", show=False),
    ]

    def __init__(self, gc_state: GcState, chosen: ActionTargets) -> None:
        request = GcRequest(tuple(process.id for process in chosen.processes))
        super().__init__(f"Collect garbage in {chosen.title}", gc_state.feed, request)
        self._gc_state, self._titles = gc_state, titles_of(chosen.processes)
        jobs = {process.job for process in chosen.processes}
        self._job = jobs.pop() if len(jobs) == 1 else None

    def buttons(self) -> Iterable[Button]:
        return (button("", action) for action in ("apply", "signal", "cuda", "auto"))

    def labels(self) -> dict[str, str | None]:
        request, is_auto = self.request, self._job in self._gc_state.auto_gc
        targets = self.shown.targets if isinstance(self.shown, GcPlan) else ()
        methods = {target.way for target in targets}
        verb = "Collect anyway" if any(target.warning for target in targets) else "Collect"
        signal = signal_name(request.signal) if request.signal else "use a signal"
        cuda = "empty" if request.cuda else "keep"
        return {
            "cancel": "Close" if self.started or is_auto else "Cancel",
            "apply": verb if targets else None,
            "signal": None if self.started else f"s {signal}",
            "cuda": f"c {cuda} CUDA" if methods & {"hook", "late-hook", "remote-exec"} else None,
            "auto": f"a auto-GC {'on' if is_auto else 'off'}" if self._job and "hook" in methods else None,
        }

    def lines(self, width: int) -> list[Line]:
        shown = self.shown
        if isinstance(shown, GcPlan):
            return _plan_lines(shown, self._titles, width) + self._auto_lines(shown, width)
        if not isinstance(shown, GcOutcome):
            return super().lines(width)
        each = shown.collections if len(shown.collections) > 1 else ()
        lines = [line for one in each for line in inset(str(one), width, _STYLES[one.outcome])]
        return inset(shown.summary(), width, f"{_STYLES[shown.outcome]} strong".strip()) + lines

    def progress(self, plan: GcPlan) -> str:
        return f"Waiting for {counted(len(plan.targets), 'process')} to collect…"

    def apply_plan(self, plan: GcPlan) -> GcOutcome:
        outcome = self.feed.apply(plan)
        self._gc_state.mark(outcome)
        return outcome

    def action_signal(self) -> None:
        following = SIGNALS[(SIGNALS.index(self.request.signal) + 1) % len(SIGNALS)]
        self.plan(replace(self.request, signal=following))

    def action_cuda(self) -> None:
        if self.labels()["cuda"]:
            self.plan(replace(self.request, cuda=not self.request.cuda))

    def action_auto(self) -> None:
        if isinstance(plan := self.shown, GcPlan) and self._job and self.labels()["auto"]:
            app, job = self.app, self._job
            self._gc_state.toggle(
                job, plan.auto_percent, lambda line: app.notify(printable(f"{job}: {line}"), markup=False)
            )
            self.present(plan)

    def _auto_lines(self, plan: GcPlan, width: int) -> list[Line]:
        auto = self._gc_state.auto_gc.get(self._job or "")
        if not auto:
            return []
        until = "leave this host" if self.host else "quit jobtop"
        text = (
            f"Auto-GC is on for this job until you {until}: it collects near a limit, "
            f"in at most {plan.auto_percent:g}% of the time."
        )
        if auto.collections:
            text += f" So far {counted(auto.collections, 'collection')} freed {format_size(auto.freed)}."
        return [[], *inset(text, width, "good")]


def _plan_lines(plan: GcPlan, titles: Mapping[ProcessId, str], width: int) -> list[Line]:
    lines = inset(f"{counted(len(plan.targets), 'process')} will be asked to collect.", width, "strong")
    # Above the list, which may be too long to show at once.
    for warning in dict.fromkeys(target.warning for target in plan.targets if target.warning):
        lines += inset(f"Warning: {warning}.", width, "warn")
    if plan.cuda:
        lines += inset("PyTorch's CUDA cache is emptied too, which slows its next steps.", width, "warn")
    listed = (f"{titles[target.process]}: {target.how}" for target in plan.targets)
    lines += [[], *(line for text in listed for line in inset(text, width))]
    if plan.skipped:
        lines += [
            [],
            *inset(f"{counted(len(plan.skipped), 'process')} cannot collect", width, "muted strong"),
        ]
        # Without the advice: beside a process that can collect, these are mostly its wrappers.
        causes = (why.partition("; ")[0] for why in plan.skipped[:MAX_SKIPPED])
        lines += [line for cause in causes for line in inset(cause, width, "muted")]
    return lines
