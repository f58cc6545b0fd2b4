"""Turns styled lines into the escape sequences that show them as Textual would, in jobtop's own themes."""

import os

from rich.color import Color, ColorSystem, blend_rgb, parse_rgb_hex

from jobtop_tui.drawing.glyphs import to_ascii
from jobtop_tui.drawing.palette import COLOURS, LOOKS, OWN_THEME, TERMINAL_THEME, VARIABLES, Look, theme_for
from jobtop_tui.drawing.styled_text import Line, spread

_SYSTEMS = {
    "standard": ColorSystem.STANDARD,
    "256": ColorSystem.EIGHT_BIT,
    "truecolor": ColorSystem.TRUECOLOR,
}
_TEXT_STYLES = {"bold": "1", "dim": "2", "underline": "4", "reverse": "7"}
_PLAIN = Look("$foreground", "$background"), Look("ansi_default", "ansi_default")


def colour_system() -> str:
    """What Rich's console will find. That takes too long to import."""
    if (forced := os.environ.get("TEXTUAL_COLOR_SYSTEM")) in _SYSTEMS:
        return forced
    if os.environ.get("COLORTERM", "").strip().lower() in ("truecolor", "24bit"):
        return "truecolor"
    kind = os.environ.get("TERM", "").strip().lower().rpartition("-")[2]
    return "256" if kind in ("256color", "kitty") else "standard"


class Escapes:
    def __init__(self, theme: str, ascii: bool) -> None:
        system, self._no_colour = colour_system(), "NO_COLOR" in os.environ
        self._system, self._ascii = _SYSTEMS[system], ascii
        self._theme = theme_for(theme, system, self._no_colour)
        self._sequences: dict[str, str] = {}
        # Only Textual has the colours of other themes, and the names by which to refuse an unknown one.
        self.knows_theme = theme in (OWN_THEME, TERMINAL_THEME)

    def frame(self, lines: list[Line], width: int) -> str:
        """The text that covers a screen with these lines."""
        parts, current = [], None
        for y, line in enumerate(lines):
            parts.append(f"\x1b[{y + 1}H")
            for text, styles in spread(line, [], width):
                if text and styles != current:
                    parts.append(self._sequence(current := styles))
                parts.append(to_ascii(text) if self._ascii else text)
        return "".join(parts) + "\x1b[0m"

    def _sequence(self, styles: str) -> str:
        if styles not in self._sequences:
            which = self._theme == TERMINAL_THEME
            color, background, _ = _PLAIN[which]
            text_styles: dict[str, bool] = {}
            for look in (LOOKS[name][which] for name in styles.split()):
                color, background = look.color or color, look.background or background
                words = look.text_style.split()
                text_styles |= {
                    word: before != "not" for before, word in zip(["", *words], words, strict=False)
                }
            codes = ["0", *(code for name, code in _TEXT_STYLES.items() if text_styles.get(name))]
            if not self._no_colour:
                codes += _colour(color).downgrade(self._system).get_ansi_codes()
                codes += _colour(background).downgrade(self._system).get_ansi_codes(foreground=False)
            self._sequences[styles] = f"\x1b[{';'.join(codes)}m"
        return self._sequences[styles]


def _colour(value: str) -> Color:
    """A colour as the palette writes it: `ansi_red`, `$panel`, or `$foreground 62%` over the background."""
    if value.startswith("ansi_"):
        return Color.parse(value.removeprefix("ansi_"))
    name, _, opacity = value[1:].partition(" ")
    colour = parse_rgb_hex((COLOURS | VARIABLES)[name][1:])
    if opacity:
        colour = blend_rgb(parse_rgb_hex(COLOURS["background"][1:]), colour, int(opacity[:-1]) / 100)
    return Color.from_triplet(colour)
