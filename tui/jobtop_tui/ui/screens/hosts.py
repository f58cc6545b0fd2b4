"""The overview of many hosts."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from jobtop.config import Config
from jobtop.remote.host import Host
from jobtop_tui.drawing.hints import Hint
from jobtop_tui.drawing.hosts_overview import Overview
from jobtop_tui.ui.screens.help import HelpPage
from jobtop_tui.ui.widgets.canvas import Canvas
from jobtop_tui.ui.widgets.key_bar import KeyBar
from jobtop_tui.ui.widgets.pager import steps_for

FRAME_SECONDS = 0.5  # updates come at any moment; drawing for each would cost 64 frames a second
_KEYS = (
    Binding("enter,right", "open", "Open the host; Esc comes back", key_display="Enter"),
    Binding("w", "why", "With --slurm-job: why the job waits, over all its nodes", key_display="w"),
    Binding("R", "retry", "Try now the hosts that cannot be reached", key_display="R"),
    Binding("question_mark,h,f1", "help", "Help", key_display="? F1"),
    Binding("q,f10", "app.quit", "Quit", key_display="q F10"),
)
_COLUMNS = {
    "RAM": "What the kernel cannot reclaim. Sparklines start with this screen, and are scaled to the total",
    "JOB": "With --slurm-job, that job's memory and limit on the host",
    "GPU": "The memory of all its GPUs together",
    "CPU%": "Of all its cores together",
    "GPU%": "The mean utilisation of its GPUs",
    "OOM IN": "The soonest forecast among all its limits",
    "FINDINGS": "The most urgent, after the count of the others; or why the row is old, and how old",
}


class HostsScreen(Screen[None]):
    AUTO_FOCUS = ""
    BLANK = True
    BINDINGS: ClassVar[list[BindingType]] = [
        *_KEYS,
        *(Binding(key, f"move('{key}')") for key in ("up", "down", "pageup", "pagedown", "home", "end")),
    ]

    def __init__(self, hosts: Sequence[Host], job: str | None, config: Config) -> None:
        super().__init__()
        self._hosts, self._job, self._config = hosts, job, config
        self.overview = Overview(hosts, job, config.read_only)
        self._canvas, self._key_bar = Canvas(self.overview.draw, self._move), KeyBar(self._hints)

    def compose(self) -> ComposeResult:
        yield from (self._canvas, self._key_bar)

    def on_mount(self) -> None:
        self.set_interval(FRAME_SECONDS, self._update)

    def on_screen_resume(self) -> None:
        self._update()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._canvas and self.overview.point_at(event.y):
            self._canvas.redraw()
            if event.chain == 2:
                self.action_open()

    def action_move(self, key: str) -> None:
        self._move(steps_for(key, self.overview.page))

    def action_open(self) -> None:
        from jobtop_tui.ui.screens.remote_monitor import RemoteMonitorScreen

        if self.is_active:
            self.overview.move(0)  # so that the cursor is on this host when the user comes back
            self.overview.chosen.retry()
            self.app.push_screen(RemoteMonitorScreen(self.overview.chosen, self._config))

    def action_why(self) -> None:
        from jobtop_tui.ui.screens.why import why_over_hosts

        if self._job and self.is_active:
            self.app.push_screen(why_over_hosts(self._hosts, self._job, self._config))

    def action_retry(self) -> None:
        for host in self._hosts:
            host.retry()

    def action_help(self) -> None:
        self.app.push_screen(HelpPage(_KEYS, {}, _COLUMNS))

    def _update(self) -> None:
        if self.is_current:
            self.overview.update()
            self._canvas.redraw()
            self._key_bar.redraw()

    def _move(self, steps: int) -> None:
        self.overview.move(steps)
        self._canvas.redraw()

    def _hints(self) -> list[Hint]:
        retry = [Hint("R", "retry now")] if any(host.fault for host in self._hosts) else []
        return [
            Hint("enter", "open host"),
            *([Hint("w", "why")] if self._job else []),
            *retry,
            Hint("?", "help"),
            Hint("q", "quit"),
        ]
