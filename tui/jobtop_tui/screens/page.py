"""A whole screen of text that scrolls, with a title and its keys."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from jobtop.snapshot import Snapshot
from jobtop_tui.drawing.limits import limits_page
from jobtop_tui.drawing.lines import Line, banded
from jobtop_tui.widgets.canvas import Canvas
from jobtop_tui.widgets.key_bar import Hint, KeyBar
from jobtop_tui.widgets.pager import Pager


class Page(Screen[None]):
    """A subclass gives `heading` and `lines`, and calls `reload` when they have changed."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close", show=False)]

    def __init__(self) -> None:
        super().__init__()
        self._top = Canvas(lambda width, _: [banded(self.heading(), "heading", width)]).add_class("one-line")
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

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()


class LimitsPage(Page):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._snapshot = snapshot

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.reload()

    def heading(self) -> Line:
        return [(" Limits", "strong"), ("  used is what the kernel cannot reclaim", "muted")]

    def lines(self, width: int) -> list[Line]:
        return limits_page(self._snapshot, width)
