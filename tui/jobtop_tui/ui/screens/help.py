"""The help page, made from the tables of keys and of columns."""

from collections.abc import Iterable, Mapping

from textual.binding import Binding

from jobtop_tui.drawing.columns import COLUMNS
from jobtop_tui.drawing.labelled_fields import field, heading
from jobtop_tui.drawing.styled_text import Line, paragraph
from jobtop_tui.ui.screens.text_page import TextPage

_NAVIGATION = {
    "↑ ↓": "Move through findings and rows; also PgUp, PgDn, Home, End and the wheel",
    "click": "Select a row, twice for its details; on a column's title, sort by it",
    "Ctrl-P": "Command palette, which also has the themes",
}
_NOTATION = {
    "~42m": "A forecast. Its details give the earliest and the latest",
    "▂▃▅▇": "Peaks over the span above them. Scaled to the job's limit or the GPU where there is one, "
    "and otherwise from the lowest value up",
    "8× name": "Siblings with the same name and command line, folded into one row",
}


class HelpPage(TextPage):
    def __init__(
        self, bindings: Iterable[Binding], more_keys: Mapping[str, str], columns: Mapping[str, str]
    ) -> None:
        super().__init__()
        keys = {key.key_display: key.description for key in bindings if key.key_display and key.description}
        self._keys, self._columns = {**keys, **more_keys}, columns

    def heading(self) -> Line:
        return [(" Help", "strong")]

    def lines(self, width: int) -> list[Line]:
        lines = heading("Keys", width)[1:]
        for key, meaning in self._keys.items():
            lines += paragraph(meaning, width - 1, lead=(f" {key:<14}", "key"))
        lines += heading("Columns", width)
        return lines + [
            line for term, meaning in self._columns.items() for line in field(term, meaning, width)
        ]


def monitor_help(bindings: Iterable[Binding]) -> HelpPage:
    return HelpPage(
        bindings, _NAVIGATION, {column.title: column.description for column in COLUMNS} | _NOTATION
    )
