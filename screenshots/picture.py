"""Turns what a terminal shows into a PNG. Blocks, braille and rules are drawn as shapes, as terminals do."""

import subprocess
from html import escape
from itertools import groupby

from jobtop_tui.drawing.glyphs import BRAILLE, BRAILLE_DOTS
from jobtop_tui.drawing.sparkline import BLOCKS

WIDTH, HEIGHT, MARGIN = 9, 19, 10  # pixels: a cell of DejaVu Sans Mono at 15, and the border
FOREGROUND, BACKGROUND = "d0d0d0", "121212"
NAMED = {"brown": "d7af00", "blue": "5f87ff", "brightblue": "5fafff", "red": "ff5f5f", "green": "5fd75f"}
NAMED |= {"cyan": "5fd7d7", "magenta": "d787ff", "black": "000000", "white": "d0d0d0"}
RULES = {"─": "lr", "│": "ud", "├": "udr", "┤": "udl", "└": "ur", "╰": "ur", "┌": "dr", "╭": "dr"}
RULES |= {"╮": "dl", "╯": "ul"}


def save(screen, file):
    """Save a pyte screen as a PNG."""
    backs, fronts = [], []
    for y in range(screen.lines):
        cells = [screen.buffer[y][x] for x in range(screen.columns)]
        for colour, run in groupby(enumerate(cells), key=lambda item: _colours(item[1])[1]):
            xs = [x for x, _ in run]
            backs.append(_box(xs[0] * WIDTH, y * HEIGHT, len(xs) * WIDTH, HEIGHT, colour))
        fronts += [_glyph(cell, x * WIDTH, y * HEIGHT) for x, cell in enumerate(cells)]
    width, height = screen.columns * WIDTH + 2 * MARGIN, screen.lines * HEIGHT + 2 * MARGIN
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-size="15" '
        f'font-family="DejaVu Sans Mono"><rect width="100%" height="100%" rx="8" fill="#{BACKGROUND}"/>'
        f'<g transform="translate({MARGIN} {MARGIN})">{"".join(backs + fronts)}</g></svg>'
    )
    subprocess.run(["rsvg-convert", "--output", file], input=svg.encode(), check=True)


def _colours(cell):
    front = FOREGROUND if cell.fg == "default" else NAMED.get(cell.fg, cell.fg)
    back = BACKGROUND if cell.bg == "default" else NAMED.get(cell.bg, cell.bg)
    return (back, front) if cell.reverse else (front, back)


def _box(x, y, width, height, colour):
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="#{colour}"/>'


def _glyph(cell, x, y):
    text, colour = cell.data, _colours(cell)[0]
    under = _box(x, y + HEIGHT - 2, WIDTH, 1, colour) if cell.underscore else ""
    if not text.strip():
        return under
    if text in BLOCKS:
        height = round(HEIGHT * BLOCKS.index(text) / 8)
        return _box(x, y + HEIGHT - height, WIDTH, height, colour)
    if text in RULES:
        arms = {"l": (0, 9, 5, 1), "r": (4, 9, 5, 1), "u": (4, 0, 1, 10), "d": (4, 9, 1, 10)}
        return "".join(_box(x + a, y + b, c, d, colour) for a, b, c, d in map(arms.get, RULES[text]))
    if 0 <= (dots := ord(text[0]) - BRAILLE) <= 0xFF:
        return "".join(
            f'<circle cx="{x + 2.25 + 4.5 * column}" cy="{y + 2.4 + 4.75 * row}" r="1.5" fill="#{colour}"/>'
            for row, pair in enumerate(BRAILLE_DOTS)
            for column, dot in enumerate(pair)
            if dots & dot
        )
    weight = ' font-weight="bold"' if cell.bold else ""
    return f'{under}<text x="{x}" y="{y + 14}" fill="#{colour}"{weight}>{escape(text)}</text>'
