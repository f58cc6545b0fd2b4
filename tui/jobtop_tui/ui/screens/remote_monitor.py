"""The main screen, on another host."""

from jobtop.config import Config
from jobtop.remote.feed import RemoteFeed
from jobtop.remote.host import Host
from jobtop.snapshot import Snapshot
from jobtop.units import format_duration
from jobtop_tui.drawing.hints import Hint
from jobtop_tui.drawing.host_rows import connection_status, next_try
from jobtop_tui.ui.screens.monitor import MonitorScreen


class RemoteMonitorScreen(MonitorScreen):
    def __init__(self, host: Host, config: Config) -> None:
        super().__init__(RemoteFeed(config, host))
        self._host, self.host_name = host, host.name

    def on_mount(self) -> None:
        self.set_interval(0.5, self._mark_age)
        self._mark_age()

    def on_unmount(self) -> None:
        self.feed.close()
        if self.actions.gc_state.auto_gc:
            self.app.notify(f"Auto-GC on {self.host_name} is off now.", severity="warning", markup=False)

    def show(self, snapshot: Snapshot) -> None:
        self.main_view.notice = ""
        super().show(snapshot)

    def badges(self) -> list[str]:
        age = self._host.age()
        return super().badges() + ([] if age is None else [f"{format_duration(age)} OLD"])

    def hints(self) -> list[Hint]:
        """The key hints, with Esc and quit last, where a narrow terminal keeps them."""
        *hints, leave = (hint for hint in super().hints() if hint.key != "esc")
        return [*hints, Hint("esc", "hosts"), leave]

    def _mark_age(self) -> None:
        words = connection_status(self._host)
        notice = words and f"{self._host.name}: {words}  {next_try(self._host)}"
        if notice != self.main_view.notice:
            self.main_view.notice = notice
            self.redraw()
