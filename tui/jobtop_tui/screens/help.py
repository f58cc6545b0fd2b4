"""The keys and the columns, from the tables that make them work."""

from collections.abc import Iterable

from textual.binding import Binding

from jobtop_tui.drawing.columns import COLUMNS
from jobtop_tui.drawing.facts import fact, heading
from jobtop_tui.drawing.lines import Line, paragraph
from jobtop_tui.screens.page import Page

_MOVING = {
    "↑ ↓": "Move through findings and rows; also PgUp, PgDn, Home, End and the wheel",
    "click": "Select a row, twice for its details; on a column's title, sort by it",
    "Ctrl-P": "Command palette, which also has the themes",
}
_READING = {
    "~42m": "A forecast. Its details give the earliest and the latest",
    "▂▃▅▇": "Peaks over the span above them. Scaled to the job's limit or the GPU where there is one, "
    "and otherwise from the lowest value up",
    "8× name": "Siblings with the same name and command line, folded into one row",
}


class HelpPage(Page):
    def __init__(self, bindings: Iterable[Binding]) -> None:
        super().__init__()
        self._keys = {
            b.key_display: b.description for b in bindings if b.key_display and b.description
        } | _MOVING

    def heading(self) -> Line:
        return [(" Help", "strong")]

    def lines(self, width: int) -> list[Line]:
        lines = heading("Keys", width)[1:]
        for key, meaning in self._keys.items():
            lines += paragraph(meaning, width - 1, lead=(f" {key:<14}", "key"))
        lines += heading("Columns", width)
        for term, meaning in ({column.title: column.description for column in COLUMNS} | _READING).items():
            lines += fact(term, meaning, width)
        return lines
