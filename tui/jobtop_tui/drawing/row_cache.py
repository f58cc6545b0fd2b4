"""Draws the rows in view, and draws one again only when something that it shows has changed."""

from collections.abc import Hashable
from typing import NamedTuple

from jobtop.analysis.history import Histories, History
from jobtop.snapshot import Job, Process, Snapshot
from jobtop.units import MINUTE
from jobtop_tui.drawing.rows import Row, RowList
from jobtop_tui.drawing.sparkline import Window, sparkline
from jobtop_tui.drawing.styled_text import Line, with_background
from jobtop_tui.drawing.table import Sparklines, Table


class _Drawn(NamedTuple):
    inputs: tuple[object, ...]
    window: Window
    sparklines: Sparklines
    line: Line
    histories: list[History]  # that its sparklines show

    def holds_for(self, window: Window) -> bool:
        """Whether its sparklines are the same in another window, as the flat ones of most rows are."""
        if window == self.window:
            return True
        start = min(window.end - window.span, self.window.end - self.window.span)
        return bool(self.histories) and all(history.is_flat_since(start) for history in self.histories)


class RowCache:
    def __init__(self, row_list: RowList) -> None:
        self._row_list = row_list
        self._context: tuple[Table, Histories] | None = None
        self._drawn: dict[Hashable, _Drawn] = {}
        self._previous: dict[Hashable, _Drawn] = {}

    def begin(self, snapshot: Snapshot, histories: Histories, table: Table, window: Window) -> None:
        """Start a frame. Rows that it does not draw are forgotten."""
        self._previous = self._drawn if self._context == (table, histories) else {}
        self._context, self._drawn = (table, histories), {}
        self._clock, self._histories, self._table, self._window = snapshot.clock, histories, table, window
        self._gpus: dict[int | str, dict[str, int]] = {}  # the sizes of the GPUs that a pid or a job is on
        for gpu in snapshot.gpus:
            for process in filter(None, map(self._row_list.trees.processes.get, gpu.pids)):
                for holder in (process.pid, process.job):
                    self._gpus.setdefault(holder, {})[gpu.label] = gpu.total or 0

    def line(self, row: Row, tagged: bool) -> Line:
        first = row.job or row.processes[0]
        job = row.job or self._row_list.jobs.get(row.processes[0].job)
        limit = job.limit if job else None
        inputs = row, limit, tagged, (self._clock - first.start_time) // MINUTE
        old = self._previous.get(row.key)
        if old and old.inputs != inputs:
            old = None
        if not old or not old.holds_for(self._window):
            sparklines, histories = self._sparklines(row, limit)
            line = old.line if old and old.sparklines == sparklines else self._draw(row, sparklines, tagged)
            old = _Drawn(inputs, self._window, sparklines, line, histories)
        self._drawn[row.key] = old
        return old.line

    def _draw(self, row: Row, sparklines: Sparklines, tagged: bool) -> Line:
        line = self._table.line(row, self._clock, sparklines, tagged)
        return with_background(line, "job", self._table.width) if row.job else line

    def _sparklines(self, row: Row, limit: int | None) -> tuple[Sparklines, list[History]]:
        subjects: list[Job | Process] = (
            [row.job] if row.job else [p for p in row.processes if p.state != "zombie"]
        )
        if not subjects or not self._table.buckets:
            return ("", ""), []
        histories, summed = self._histories, self._window.summed
        # Until its PSS is read, a fold counts shared pages many times, so it cannot stand against a limit.
        held = [histories.memory(it.id) for it in subjects]
        memory = sparkline(summed(held), None if subjects[1:] else limit)
        if not (holders := [it for it in subjects if it.gpu_memory]):
            return (memory, ""), held
        keys = (it.id if isinstance(it, Job) else it.pid for it in holders)
        totals = {label: total for key in keys for label, total in self._gpus.get(key, {}).items()}
        on_gpus = [histories.gpu_memory(it.id) for it in holders]
        return (memory, sparkline(summed(on_gpus), sum(totals.values()))), held + on_gpus
