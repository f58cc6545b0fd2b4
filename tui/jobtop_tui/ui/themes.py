"""jobtop's own theme. Each colour is one of xterm's 256, so it looks the same inside tmux."""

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
)
# Textual pales a colour to make it legible as text. These are legible as they are.
for _name in ("primary", "secondary", "accent", "success", "warning", "error"):
    JOBTOP.variables[f"text-{_name}"] = getattr(JOBTOP, _name)

TERMINAL_COLOURS = "ansi-dark"  # for 16 colours and NO_COLOR
