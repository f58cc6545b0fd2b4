"""A widget for lines that can be scrolled."""

from collections.abc import Callable

from textual.geometry import Size

from jobtop.text import counted
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.widgets.canvas import Canvas

FRAME_LINES = 5  # that a dialog needs for its border and buttons


def steps_for(key: str, page: int) -> int:
    """How far a key moves through a list; 0 for any other key."""
    far = 1 << 30
    return {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -far, "end": far}.get(key, 0)


class Pager(Canvas):
    """Scrolls the lines that `content` gives for a width. It has no focus, so its screen passes it keys."""

    def __init__(self, content: Callable[[int], list[Line]], *, id: str | None = None) -> None:
        super().__init__(self._page, self._move, id=id)
        self._content = content
        self._by_width: dict[int, list[Line]] = {}
        self._first = 0

    def reload(self, *, layout: bool = False) -> None:
        self._by_width.clear()
        self.redraw()
        if layout:
            self.refresh(layout=True)

    def press(self, key: str) -> None:
        if steps := steps_for(key, max(self.size.height - 2, 1)):
            self._move(steps)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return min(len(self._all(width)), max(viewport.height - FRAME_LINES, 1))

    def _move(self, lines: int) -> None:
        self._first += lines
        self.redraw()

    def _all(self, width: int) -> list[Line]:
        if width not in self._by_width:
            self._by_width = {width: self._content(width)}
        return self._by_width[width]

    def _page(self, width: int, height: int) -> list[Line]:
        lines = self._all(width)
        self._first = max(min(self._first, len(lines) - height), 0)
        page, below = lines[self._first : self._first + height], len(lines) - self._first - height
        if below > 0 and len(page) > 1:
            page[-1] = [(f" ↓ {counted(below + 1, 'more line')}", "accent")]
        return page
