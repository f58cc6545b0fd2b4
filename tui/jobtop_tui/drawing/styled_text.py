"""Styled text. A line is a list of spans, each some printable text and its style names in `jobtop.tcss`."""

from functools import lru_cache
from operator import itemgetter

from rich import cells
from rich.cells import chop_cells, set_cell_size

from jobtop.text import printable

Span = tuple[str, str]
Line = list[Span]

cell_len = lru_cache(2048)(cells.cell_len)  # called for each span, and most recur from tick to tick
_text = itemgetter(0)


def text_of(line: Line) -> str:
    return "".join([text for text, _ in line])


def width_of(line: Line) -> int:
    return sum(map(cell_len, map(_text, line)))


def clip(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


def crop(line: Line, width: int) -> Line:
    cropped = []
    for text, style in line:
        size = cell_len(text)
        if size > width:
            cropped.append((clip(text, width), style))
            break
        cropped.append((text, style))
        width -= size
    return cropped


def spread(left: Line, right: Line, width: int, fill: Span = (" ", "")) -> Line:
    """Fill exactly `width` cells, with `right` at the right edge. `left` is cropped first."""
    if (gap := width - width_of(left) - width_of(right)) < 0:
        right = crop(right, width)
        available = width - width_of(right)
        left = crop(left, available)
        gap = available - width_of(left)
    return [*left, (fill[0] * gap, fill[1]), *right]


def with_background(line: Line, background: str, width: int) -> Line:
    """The line on a background, from edge to edge."""
    return [(text, f"{style} {background}") for text, style in spread(line, [], width)]


def joined(parts: list[Line], gap: Span = ("  ", "")) -> Line:
    return [span for part in parts if part for span in (gap, *part)][1:]


def wrap(text: str, width: int) -> list[str]:
    """Break at spaces, and inside a word that is longer than a line."""
    width = max(width, 2)  # a wide character must fit
    if cell_len(text) <= width:
        return [text]
    lines: list[str] = []
    for word in text.split(" "):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines += chop_cells(word, width)
    return lines or [""]


def paragraph(text: str, width: int, style: str = "", lead: Span = ("", "")) -> list[Line]:
    """Wrap text, with `lead` before the first line and an equal indent before the others."""
    indent = cell_len(lead[0])
    first, *rest = wrap(text, width - indent)
    return [[lead, (first, style)], *([(" " * indent, ""), (part, style)] for part in rest)]


def inset(text: str, width: int, style: str = "") -> list[Line]:
    """Make any text printable and wrap it, with an indent of one cell."""
    return paragraph(printable(text), width, style, (" ", ""))


def rule(width: int, left: Line | None = None, right: Line | None = None) -> Line:
    """A horizontal line, with labels set into it."""
    left = [("─ ", "faint"), *left, (" ", "")] if left else []
    right = [(" ", ""), *right, (" ─", "faint")] if right else []
    return spread(left, right, width, ("─", "faint"))


def badge_line(badges: list[str]) -> Line:
    return joined([[(f" {badge} ", "badge")] for badge in badges], (" ", ""))
