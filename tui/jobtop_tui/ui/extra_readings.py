"""Reads what only the optional columns and the CPU meters need, and only while they are shown."""

from typing import TYPE_CHECKING

from jobtop.on_request import Core, Figures
from jobtop.snapshot import Snapshot
from jobtop_tui.drawing.cores import CoreMeters
from jobtop_tui.drawing.optional_columns import NEED_FIGURES, FigureJoiner
from jobtop_tui.ui.polling import Poll

if TYPE_CHECKING:
    from jobtop_tui.ui.screens.table_screen import TableScreen


class ExtraReadings:
    def __init__(self, screen: "TableScreen") -> None:
        self._screen, self._view, feed = screen, screen.main_view, screen.feed
        self._joiner, self._said = FigureJoiner(), ""
        self._meters: CoreMeters | None = None
        self._figures = Poll(screen, feed.figures, self._add_figures, self._no_figures)
        self._cores = Poll(screen, feed.cores, self._add_cores, self._no_cores)

    def show_cores(self, shown: bool) -> None:
        self._meters = (self._meters or CoreMeters()) if shown else None
        self._view.meters = self._meters.lines if self._meters else None

    def read(self) -> None:
        if self._needs_figures():
            self._figures.ask()
        if self._meters:
            self._cores.ask()

    def join(self, snapshot: Snapshot) -> Snapshot:
        return self._joiner.join(snapshot) if self._needs_figures() else snapshot

    def _needs_figures(self) -> bool:
        return any(map(self._view.columns.get, NEED_FIGURES))

    def _add_figures(self, figures: tuple[Figures, ...]) -> None:
        self._joiner.update(figures)
        self._screen.update_view()

    def _no_figures(self, reason: str) -> None:
        self._add_figures(())
        if reason != self._said:
            self._said = reason
            self._screen.key_bar.say(f"Some columns are empty: {reason}")

    def _add_cores(self, cores: tuple[Core, ...]) -> None:
        if self._meters:
            self._meters.update(cores)
            self._screen.redraw()

    def _no_cores(self, reason: str) -> None:
        if self._meters:
            self._meters.problem = reason
            self._screen.redraw()
