"""jobtop's own theme."""

from textual.theme import Theme

JOBTOP = Theme(
    name="jobtop",
    primary="#5fafff",
    secondary="#af87ff",
    accent="#5fd7d7",
    success="#87d787",
    warning="#ffd75f",
    error="#ff5f5f",
    foreground="#d0d0d0",
    background="#121212",
    surface="#1c1c1c",
    panel="#303030",
    text_alpha=1,
)  # each is one of xterm's 256 colours, so it looks the same inside tmux
TERMINAL_COLOURS = "ansi-dark"  # for 16 colours and NO_COLOR
