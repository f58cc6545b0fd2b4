"""The dialog that sends a checkpoint signal."""

from collections.abc import Iterable
from signal import SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2
from typing import ClassVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType
from textual.widgets import Button

from jobtop.actions.save import SaveOutcome, SavePlan, SaveRequest
from jobtop.errors import RefusedError
from jobtop.feed import Feed
from jobtop.snapshot import Snapshot
from jobtop.text import counted, printable, signal_name
from jobtop_tui.drawing.action_targets import ActionTargets
from jobtop_tui.drawing.save_plan import save_lines
from jobtop_tui.drawing.styled_text import Line, inset
from jobtop_tui.ui.screens.action_dialog import ActionDialog
from jobtop_tui.ui.screens.dialog import button

NO_SIGNAL = 0
SIGNALS = [int(number) for number in (SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGHUP)]
CHOOSE = "Press s to choose the signal on which this job writes a checkpoint. jobtop never guesses it."


class SaveDialog(ActionDialog[SaveRequest]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "signal", show=False)]

    def __init__(self, feed: Feed, snapshot: Snapshot, chosen: ActionTargets) -> None:
        """Ranks save together, so a row of one process stands for its whole job."""
        if snapshot.read_only:
            raise RefusedError("save is refused: jobtop is read-only")
        ids = {process.job for process in chosen.processes}
        jobs = [job for job in snapshot.jobs if job.id in ids and job.kind != "system"]
        if len(jobs) != 1:
            raise RefusedError("Choose one job, or a process of it, to save")
        processes = tuple(process.id for process in snapshot.processes if process.job == jobs[0].id)
        request = SaveRequest(processes, NO_SIGNAL)
        super().__init__(f"Save job {printable(jobs[0].name)}", feed, request, destructive=True)

    def buttons(self) -> Iterable[Button]:
        yield from (button("", "apply", danger=True), button("", "signal"))

    def labels(self) -> dict[str, str | None]:
        plan = self.shown if isinstance(self.shown, SavePlan) else None
        signal = signal_name(self.request.signal) if self.request.signal else "choose the signal"
        return {
            "apply": f"Send to {len(plan.targets):,}" if plan else None,
            "signal": None if self.started else f"s {signal}",
        }

    def plan(self, request: SaveRequest) -> None:
        if request.signal == NO_SIGNAL:
            self.present(CHOOSE)
        else:
            super().plan(request)

    def lines(self, width: int) -> list[Line]:
        shown = self.shown
        if shown is CHOOSE:
            return inset(CHOOSE, width)
        if isinstance(shown, SavePlan):
            return save_lines(shown, width)
        if not isinstance(shown, SaveOutcome):
            return super().lines(width)
        failures = (line for process in shown.failed for line in inset(str(process), width, "warn"))
        return [*inset(shown.summary(), width, "warn" if shown.failed else "good"), *failures]

    def progress(self, plan: SavePlan) -> str:
        return f"Sending {signal_name(plan.signal)} to {counted(len(plan.targets), 'process')}."

    def action_signal(self) -> None:
        index = SIGNALS.index(self.request.signal) + 1 if self.request.signal else 0
        self.plan(replace(self.request, signal=SIGNALS[index % len(SIGNALS)]))
