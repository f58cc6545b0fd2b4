"""The help page, made from the tables of keys and of columns."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain, zip_longest

from textual.binding import Binding

from jobtop_tui.drawing.labelled_fields import field, heading
from jobtop_tui.drawing.optional_columns import ALL_COLUMNS
from jobtop_tui.drawing.styled_text import Line, paragraph, spread
from jobtop_tui.ui.screens.text_page import TextPage

KEY_WIDTH, LIST_WIDTH = 7, 39  # two lists of keys fit in 80 columns
_NAVIGATION = {
    "↑ ↓": "Move; also PgUp, PgDn and End",
    "click": "Select a row; sort by a title",
    "Ctrl-P": "Command palette and themes",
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
        return [(" Help  ", "strong"), ("Keys first; ↓ and PgDn go on to the columns", "muted")]

    def lines(self, width: int) -> list[Line]:
        lists = 2 if width >= 2 * LIST_WIDTH + 2 else 1
        size = width // lists
        keys = [
            paragraph(meaning, size, lead=(f" {key:<{KEY_WIDTH - 1}} ", "key"))
            for key, meaning in self._keys.items()
        ]
        half = math.ceil(len(keys) / lists)
        left, right = (list(chain(*part)) for part in (keys[:half], keys[half:]))
        lines = [spread(first or [], [], size) + (second or []) for first, second in zip_longest(left, right)]
        lines += heading("Columns", width)
        return lines + [
            line for term, meaning in self._columns.items() for line in field(term, meaning, width)
        ]


def monitor_help(bindings: Iterable[Binding]) -> HelpPage:
    return HelpPage(
        bindings,
        _NAVIGATION,
        {column.title: column.description for column in ALL_COLUMNS.values()} | _NOTATION,
    )
