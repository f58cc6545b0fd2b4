"""The page on which the user chooses columns, the order and the CPU meters. Each change is saved at once."""

from collections.abc import Callable
from typing import Any, ClassVar

from msgspec.structs import replace
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from jobtop_tui.drawing.columns import COLUMNS, Column, Layout
from jobtop_tui.drawing.hints import Hint
from jobtop_tui.drawing.optional_columns import ALL_COLUMNS, ALWAYS_SHOWN
from jobtop_tui.drawing.styled_text import Line, with_background
from jobtop_tui.ui.saved_setup import Setup
from jobtop_tui.ui.screens.base import BaseScreen
from jobtop_tui.ui.widgets.canvas import Canvas
from jobtop_tui.ui.widgets.key_bar import KeyBar
from jobtop_tui.ui.widgets.pager import steps_for
from jobtop_tui.ui.widgets.title_bar import TitleBar

_ROWS: tuple[Column[Any] | None, ...] = (None, *ALL_COLUMNS.values())  # None is the meters
_HINTS = [Hint("space", "show or hide"), Hint("s", "sort by it"), Hint("d", "defaults"), Hint("esc", "done")]


class SetupScreen(BaseScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,f2,f10,S", "dismiss", show=False),
        Binding("space,enter", "switch", show=False),
        Binding("s,f6", "sort", show=False),
        Binding("d", "defaults", show=False),
    ]

    def __init__(self, setup: Setup, layout: Layout, change: Callable[[Setup], str]) -> None:
        """`change` puts a setup to use, and returns a sentence if it cannot be saved."""
        super().__init__()
        self._setup, self._table_layout, self._change = setup, layout, change
        self._index = self._first = 0
        self._list, self.key_bar = Canvas(self._draw, self._move), KeyBar(lambda: _HINTS)

    def compose(self) -> ComposeResult:
        yield TitleBar(lambda: [(" Setup  ", "strong"), ("your choices are kept for next time", "muted")])
        yield from (self._list, self.key_bar)

    def on_key(self, event: events.Key) -> None:
        self.key_bar.say("")
        self._move(steps_for(event.key, self._list.size.height))

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._list and self._first + event.y < len(_ROWS):
            self._index = self._first + event.y
            self.action_switch()

    def action_switch(self) -> None:
        setup = self._setup
        if (column := _ROWS[self._index]) is None:
            self._use(replace(setup, cores=not setup.cores))
        elif column in ALWAYS_SHOWN:
            self.key_bar.say(f"{column.title} is always shown.")
        else:
            shown = not self._is_shown(column)
            columns = setup.columns | {column.title: shown}
            if shown == self._fits(column):
                del columns[column.title]  # from now on it follows the terminal's width again
            if not shown and setup.sort == column.title and column not in COLUMNS:
                setup = setup.sorted_by(None)
            self._use(replace(setup, columns=columns))
        self._list.redraw()

    def action_sort(self) -> None:
        """Sort by the column, then in reverse, and then by urgency again."""
        if column := _ROWS[self._index]:
            again = self._setup.sort == column.title
            done = again and self._setup.reverse
            self._use(self._setup.sorted_by(None if done else column.title, again and not done))

    def action_defaults(self) -> None:
        self._use(Setup())

    def _use(self, setup: Setup) -> None:
        self._setup = setup
        self.key_bar.say(self._change(setup))
        self._list.redraw()

    def _fits(self, column: Column[Any]) -> bool:
        return column in ALWAYS_SHOWN or (column in COLUMNS and bool(column.width(self._table_layout)))

    def _is_shown(self, column: Column[Any]) -> bool:
        return column in ALWAYS_SHOWN or self._setup.columns.get(column.title, self._fits(column))

    def _move(self, steps: int) -> None:
        self._index = min(max(self._index + steps, 0), len(_ROWS) - 1)
        self._list.redraw()

    def _draw(self, width: int, height: int) -> list[Line]:
        lines = [self._line(column) for column in _ROWS]
        lines[self._index] = with_background(lines[self._index], "cursor", width)
        self._first = min(
            max(self._first, self._index - height + 1), self._index, max(len(lines) - height, 0)
        )
        return lines[self._first :]

    def _line(self, column: Column[Any] | None) -> Line:
        if column is None:
            shown, title, description = self._setup.cores, "cores", "CPU use of each core, above the table"
        else:
            shown, title, description = self._is_shown(column), column.title, column.description
            if column not in ALWAYS_SHOWN and not column.wide_width(self._table_layout):
                description = "Shown only on a node that has a GPU"
            if title == self._setup.sort:
                title += " ▴" if self._setup.reverse else " ▾"
        return [
            (f" [{'x' if shown else ' '}] ", "accent"),
            (f"{title:<10}", "strong" * shown),
            (description, "muted"),
        ]
