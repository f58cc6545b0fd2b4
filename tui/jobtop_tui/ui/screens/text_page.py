"""A whole screen of text that scrolls, with a title and its keys."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from jobtop_tui.drawing.hints import Hint
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.screens.base import BaseScreen
from jobtop_tui.ui.widgets.key_bar import KeyBar
from jobtop_tui.ui.widgets.pager import Pager
from jobtop_tui.ui.widgets.title_bar import TitleBar


class TextPage(BaseScreen[None]):
    """The base of text pages. A subclass gives `heading` and `lines`, and calls `reload` after a change."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", show=False)]

    def __init__(self) -> None:
        super().__init__()
        self._top = TitleBar(self.heading)
        self.body = Pager(self.lines)
        self.key_bar = KeyBar(lambda: [*self.hints(), Hint("esc", "back")])

    def heading(self) -> Line:
        raise NotImplementedError

    def lines(self, width: int) -> list[Line]:
        raise NotImplementedError

    def hints(self) -> list[Hint]:
        return []

    def compose(self) -> ComposeResult:
        yield from (self._top, self.body, self.key_bar)

    def reload(self) -> None:
        self._top.redraw()
        self.body.reload()
        self.key_bar.redraw()

    def on_key(self, event: events.Key) -> None:
        self.key_bar.say("")
        self.body.press(event.key)
