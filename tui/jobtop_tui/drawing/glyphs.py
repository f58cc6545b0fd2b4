"""The braille dots, and a cell-for-cell translation to ASCII for terminals without Unicode."""

from functools import lru_cache

from rich.cells import cell_len

_LOOKALIKES = {
    "▁": "_",
    "▂·┄": ".",
    "▃": ",",
    "▄─━╌▔": "-",
    "▅═": "=",
    "▆╭╮╰╯┌┐┘┼┤┬┴": "+",
    "▇●": "*",
    "█": "#",
    "│├┃║▏▕▎▊▌▐": "|",
    "┊╎": ":",
    "└": "`",
    "▾▼↓": "v",
    "▴▲↑": "^",
    "▸▶→": ">",
    "≤←": "<",
    "×": "x",
    "…": "~",
    "°": " ",
}
_ASCII = {glyph: plain for glyphs, plain in _LOOKALIKES.items() for glyph in glyphs}
BRAILLE = 0x2800
BRAILLE_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))  # by row, then column


def to_ascii(text: str) -> str:
    return text if text.isascii() else "".join(map(_plain, text))


@lru_cache(1024)
def _plain(character: str) -> str:
    if character.isascii():
        return character
    if BRAILLE <= ord(character) <= BRAILLE + 0xFF:
        return _plain_braille(ord(character) - BRAILLE)
    return _ASCII.get(character) or "?" * cell_len(character)


def _plain_braille(dots: int) -> str:
    if dots.bit_count() > 4:
        return "#"
    rows = [row for row, (left, right) in enumerate(BRAILLE_DOTS) if dots & (left | right)]
    if len(rows) > 2:
        return ":"
    return "'--."[sum(rows) // len(rows)] if rows else " "
