"""Draws the findings that are listed above the tree."""

from jobtop.snapshot import Finding
from jobtop.text import printable
from jobtop_tui.drawing.styled_text import Line, clip, spread, width_of, wrap

ACTION_KEYS = {"kill": ("k", "kill"), "gc": ("g", "GC"), "reset": ("r", "reset"), "save": ("C", "save")}
FATAL = ("oom-soon", "oom-killed", "thrashing", "limit-soon", "gpu-unavailable")


def finding_style(finding: Finding) -> str:
    return "bad" if finding.kind in FATAL else "warn"


def finding_lines(finding: Finding, read_only: bool, width: int, max_lines: int) -> list[Line]:
    hint: Line = []
    if finding.action:
        key, word = ACTION_KEYS[finding.action]
        hint = [
            (f" {key}", "faint" if read_only else "key"),
            (f" {word} ", "faint" if read_only else "muted"),
        ]
    available, style = width - width_of(hint) - 4, finding_style(finding)
    parts = wrap(printable(finding.summary[: width * (max_lines + 1)]), available)
    first, *rest = [*parts[: max_lines - 1], clip(" ".join(parts[max_lines - 1 :]), available)]
    return [
        spread([(" ! ", f"{style} strong"), (first, style)], hint, width),
        *([("   ", ""), (part, style)] for part in rest if part),
    ]
