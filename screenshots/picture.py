"""Turns what a terminal shows into a PNG or a moving SVG.

Blocks, braille and rules are drawn as shapes, as terminals do.
"""

import subprocess
from html import escape
from itertools import groupby

from jobtop_tui.drawing.glyphs import BRAILLE, BRAILLE_DOTS
from jobtop_tui.drawing.sparkline import BLOCKS

WIDTH, HEIGHT, MARGIN = 9, 19, 10  # pixels: a cell of DejaVu Sans Mono at 15, and the border
FONTS = "DejaVu Sans Mono, Menlo, Consolas, monospace"
FOREGROUND, BACKGROUND = "d0d0d0", "121212"
NAMED = {"brown": "d7af00", "blue": "5f87ff", "brightblue": "5fafff", "red": "ff5f5f", "green": "5fd75f"}
NAMED |= {"cyan": "5fd7d7", "magenta": "d787ff", "black": "000000", "white": "d0d0d0"}
RULES = {"─": "lr", "│": "ud", "├": "udr", "┤": "udl", "└": "ur", "╰": "ur", "┌": "dr", "╭": "dr"}
RULES |= {"╮": "dl", "╯": "ul"}


def rows_of(screen):
    """Each row of a pyte screen, as SVG."""
    return [_row([screen.buffer[y][x] for x in range(screen.columns)]) for y in range(screen.lines)]


def save(screen, file):
    """Save a pyte screen as a PNG."""
    rows = (f'<g transform="translate(0 {y * HEIGHT})">{row}</g>' for y, row in enumerate(rows_of(screen)))
    svg = _document("".join(rows), screen.columns, screen.lines)
    subprocess.run(["rsvg-convert", "--output", file], input=svg.encode(), check=True)


def animate(frames, columns, file):
    """Save frames, each some `rows_of` and its seconds, as an SVG that loops. It holds each row only once."""
    lines, total = len(frames[0][0]), sum(seconds for _, seconds in frames)
    ids, strip, steps, start = {}, [], [], 0
    for index, (rows, seconds) in enumerate(frames):
        for y, row in enumerate(rows, index * lines):
            strip.append(f'<use href="#r{ids.setdefault(row, len(ids))}" y="{y * HEIGHT}"/>')
        steps.append(f"{start / total:.2%}{{transform:translateY(-{index * lines * HEIGHT}px)}}")
        start += seconds
    shapes = "\n".join(f'<g id="r{number}">{row}</g>' for row, number in ids.items())
    style = f"@keyframes play{{{''.join(steps)}}}#strip{{animation:play {total:g}s step-end infinite}}"
    body = f'<style>{style}</style><defs>{shapes}</defs><g id="strip">{"".join(strip)}</g>'
    file.write_text(_document(body, columns, lines))


def _document(body, columns, lines):
    width, height = columns * WIDTH, lines * HEIGHT
    right, bottom = width + 2 * MARGIN, height + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right}" height="{bottom}" '
        f'viewBox="0 0 {right} {bottom}" font-size="15" font-family="{FONTS}">'
        f'<rect width="100%" height="100%" rx="8" fill="#{BACKGROUND}"/>'
        f'<svg x="{MARGIN}" y="{MARGIN}" width="{width}" height="{height}">{body}</svg></svg>\n'
    )


def _row(cells):
    backs = []
    for colour, run in groupby(enumerate(cells), key=lambda item: _colours(item[1])[1]):
        xs = [x for x, _ in run]
        if colour != BACKGROUND:
            backs.append(_box(xs[0] * WIDTH, 0, len(xs) * WIDTH, HEIGHT, colour))
    return "".join(backs + [_glyph(cell, x * WIDTH, 0) for x, cell in enumerate(cells)])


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
