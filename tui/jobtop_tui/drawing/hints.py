"""The keys that the bottom line offers."""

from collections.abc import Iterable
from typing import NamedTuple

from jobtop.snapshot import Snapshot
from jobtop_tui.drawing.findings import ACTION_KEYS, LOOKING
from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.styled_text import Line


class Hint(NamedTuple):
    key: str
    label: str
    allowed: bool = True
    optional: bool = False  # the first to go when the line is too short

    @property
    def width(self) -> int:
        return len(self.key) + len(self.label) + 3


def fitting(offered: Iterable[Hint], width: int) -> list[Hint]:
    """The hints that fit. The last two, such as quit, always stay."""
    hints = list(offered)
    while len(hints) > 2 and sum(hint.width for hint in hints) > width:
        hints.remove(([hint for hint in hints if hint.optional] or hints[:-2])[-1])
    return hints


def hint_line(hints: Iterable[Hint]) -> Line:
    line: Line = []
    for key, label, allowed, _optional in hints:
        line += [(f" {key}", "key" if allowed else "faint"), (f" {label} ", "muted" if allowed else "faint")]
    return line


def action_hints(snapshot: Snapshot, *actions: str) -> list[Hint]:
    return [
        Hint(*ACTION_KEYS[action], allowed=action in LOOKING or not snapshot.read_only) for action in actions
    ]


def main_hints(
    view: MainView, snapshot: Snapshot, *, paused: bool = False, can_go_back: bool = False
) -> list[Hint]:
    optional = {"t": "tree" if view.row_list.view.flat else "flat", "F6": "sort", "u": "user"}
    optional |= {"space": "tag", "p": "resume" if paused else "pause", "s": "span"}
    return [
        Hint("enter", "details"),
        Hint("w", "why"),
        *action_hints(snapshot, "kill", *["gc"] * view.may_collect(), "save"),
        Hint("r", "reset", not snapshot.read_only, optional=not snapshot.metadata),
        Hint("/", "filter"),
        *([Hint("G", "GPUs")] if snapshot.gpus else []),
        Hint("Z", "problems", optional=True),
        Hint("l", "limits", optional=True),
        Hint("F3", "search", optional=True),
        Hint("F2", "setup", optional=True),
        *(Hint(key, label, optional=True) for key, label in optional.items()),
        *([Hint("esc", "back")] if can_go_back else []),
        Hint("?", "help"),
        Hint("q", "quit"),
    ]
