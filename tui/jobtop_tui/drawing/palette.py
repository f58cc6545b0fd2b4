"""The colours of jobtop's theme, and the look of each style. The stylesheet and the first frame use both."""

from typing import NamedTuple

OWN_THEME = "jobtop"
TERMINAL_THEME = "ansi-dark"  # Textual's name for the terminal's own colours, for 16 colours and NO_COLOR

# Each is one of xterm's 256, so it looks the same inside tmux.
COLOURS = {
    "primary": "#5fafff",
    "secondary": "#af87ff",
    "accent": "#5fd7d7",
    "success": "#87d787",
    "warning": "#ffd75f",
    "error": "#ff5f5f",
    "foreground": "#d0d0d0",
    "background": "#121212",
    "surface": "#1c1c1c",
    "panel": "#303030",
}
# Textual pales a colour to make it legible as text. These are legible as they are.
VARIABLES = {
    f"text-{name}": COLOURS[name]
    for name in ("primary", "secondary", "accent", "success", "warning", "error")
} | {"primary-muted": "#294159"}


class Look(NamedTuple):
    """Values in Textual's CSS. An empty one leaves what lies beneath."""

    color: str = ""
    background: str = ""
    text_style: str = ""


# Each style in a theme's colours, and in the terminal's own. Those cannot be mixed, and under NO_COLOR only
# the text styles are left.
STYLES = {
    "muted": (Look("$foreground 62%"), Look("ansi_default")),
    "faint": (Look("$foreground 30%"), Look("ansi_default", "", "dim")),
    "strong": (Look("", "", "bold"), Look("", "", "bold")),
    "accent": (Look("$text-accent"), Look("ansi_cyan")),
    "key": (Look("$text-accent", "", "bold"), Look("ansi_cyan", "", "bold")),
    "good": (Look("$text-success"), Look("ansi_green")),
    "warn": (Look("$text-warning"), Look("ansi_yellow")),
    "bad": (Look("$text-error"), Look("ansi_red")),
    "memory": (Look("$text-primary"), Look("ansi_bright_blue")),
    "gpu": (Look("$text-secondary"), Look("ansi_magenta")),
}
BACKGROUNDS = {  # each is laid over a style
    "job": (Look("", "$surface"), Look("", "ansi_default")),
    "range": (Look("", "$panel"), Look("", "ansi_default")),
    "heading": (Look("", "$panel"), Look("", "ansi_default", "underline")),
    "cursor": (
        Look("$foreground", "$primary-muted", "bold"),
        Look("ansi_default", "ansi_default", "reverse not dim"),
    ),
    "badge": (Look("$background", "$warning", "bold"), Look("ansi_yellow", "ansi_default", "bold reverse")),
    "alarm": (Look("$text-error", "", "bold reverse"), Look("ansi_red", "", "bold reverse")),
}
LOOKS = STYLES | BACKGROUNDS


def theme_for(wanted: str, colour_system: str | None, no_colour: bool) -> str:
    """The theme to use, on a terminal with one of Rich's colour systems."""
    few_colours = colour_system in (None, "standard") and wanted == OWN_THEME
    return TERMINAL_THEME if no_colour or few_colours else wanted
