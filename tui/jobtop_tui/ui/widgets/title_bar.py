"""The top line of a screen that lies over the main one: its title, and that screen's badges."""

from collections.abc import Callable

from jobtop_tui.drawing.styled_text import Line, badge_line, width_of, with_background
from jobtop_tui.ui.widgets.canvas import Canvas


class TitleBar(Canvas):
    def __init__(self, title: Callable[[], Line]) -> None:
        super().__init__(self._line)
        self.add_class("one-line")
        self._title = title

    def on_mount(self) -> None:
        self.set_interval(1, self.redraw)  # a host that has stopped answering sends no snapshot

    def _line(self, width: int, _: int) -> list[Line]:
        beneath = (getattr(screen, "badges", None) for screen in reversed(self.app.screen_stack))
        badges: Callable[[], list[str]] = next(filter(None, beneath), list)
        right = badge_line([badge for badge in badges() if badge != "PAUSED"])  # only the tree is paused
        return [[*with_background(self._title(), "heading", max(width - width_of(right), 0)), *right]]
