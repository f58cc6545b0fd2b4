"""Shows lines of styled text, and repaints only those that changed."""

from collections.abc import Callable
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from jobtop_tui.drawing.palette import BACKGROUNDS, STYLES
from jobtop_tui.drawing.styled_text import Line, spread, width_of

WHEEL_LINES = 3
_PLAIN = {"", *STYLES}


class Canvas(Widget):
    """A widget with no border or padding. `draw` is given its size, and `wheel` the lines to scroll."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {f"style--{name}" for name in (*STYLES, *BACKGROUNDS)}

    def __init__(
        self,
        draw: Callable[[int, int], list[Line]],
        wheel: Callable[[int], None] = lambda lines: None,
        *,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self._draw, self._wheel = draw, wheel
        self._drawn_size = Size(0, 0)
        self._strips: dict[int, Strip] = {}
        self._rich_styles: dict[str, Style] = {}
        self.lines: list[Line] = []

    def redraw(self) -> None:
        if not self._drawn_size:
            return
        before, self.lines = self.lines, self._lines_for(self._drawn_size)
        regions = []
        for y, (old, new) in enumerate(zip(before, self.lines, strict=True)):
            if old is not new and old != new:
                self._strips.pop(y, None)
                regions.append(Region(0, y, _last_change(old, new), 1))
        if regions:
            self.refresh(*regions)

    def on_mouse_scroll_down(self) -> None:
        self._wheel(WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self._wheel(-WHEEL_LINES)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()
        self._rich_styles.clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        size = self.outer_size
        if size != self._drawn_size:
            self._drawn_size, self.lines = size, self._lines_for(size)
            self._strips.clear()
        if missing := [y for y in crop.line_range if y not in self._strips]:
            filters, background = self.get_line_filters(), self.background_colors[1]
            for y in missing:
                segments = self._segments(self.lines[y] if y < size.height else [], size.width)
                for line_filter in filters:
                    segments = line_filter.apply(segments, background)
                self._strips[y] = Strip(segments, size.width)
        strips = [self._strips[y] for y in crop.line_range]
        return strips if crop.width == size.width else [strip.crop(crop.x, crop.right) for strip in strips]

    def _lines_for(self, size: Size) -> list[Line]:
        lines = self._draw(*size)[: size.height]
        return lines + [[]] * (size.height - len(lines))

    def _segments(self, line: Line, width: int) -> list[Segment]:
        """Convert a line. Blanks join the span before them, which saves two escape sequences each."""
        spans: Line = []
        for text, style in spread(line, [], width):
            if spans and (style == spans[-1][1] or (not text.strip() and {style, spans[-1][1]} <= _PLAIN)):
                spans[-1] = spans[-1][0] + text, spans[-1][1]
            elif text:
                spans.append((text, style))
        return [Segment(text, self._style(style)) for text, style in spans]

    def _style(self, styles: str) -> Style:
        if (style := self._rich_styles.get(styles)) is None:
            layers = (
                self.get_component_rich_style(
                    f"style--{name}", partial=name == "strong" or name in BACKGROUNDS
                )
                for name in styles.split()
            )
            style = self._rich_styles[styles] = Style.chain(self.rich_style, *layers)
        return style


def _last_change(old: Line, new: Line) -> int:
    """The column where a change ends. Textual always paints from the start of a line, but can stop."""
    end = width_of(new)
    if end != width_of(old):
        return max(end, width_of(old))
    same = next((n for n, (a, b) in enumerate(zip(old[::-1], new[::-1], strict=False)) if a != b), 0)
    return end - width_of(new[len(new) - same :])
