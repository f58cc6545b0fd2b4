"""Draws the findings that are listed above the tree, each with the keys that help."""

from itertools import chain, repeat

from jobtop.snapshot import Finding, Snapshot
from jobtop.text import printable
from jobtop_tui.drawing.styled_text import Line, clip, spread, width_of, wrap

ACTION_KEYS = {
    "kill": ("k", "kill"),
    "gc": ("g", "GC"),
    "reset": ("r", "reset"),
    "save": ("C", "save"),
    "why": ("w", "why"),
    "details": ("enter", "details"),
}
LOOKING = ("why", "details")  # these work in read-only mode
FATAL = ("oom-soon", "oom-killed", "thrashing", "limit-soon", "gpu-unavailable", "gpu-fault")
MAX_HINTS, MAX_LINES = 2, 4
MIN_WIDTH_FOR_HINTS = 100  # side by side; below it each line of the summary has one


def finding_style(finding: Finding) -> str:
    return "bad" if finding.kind in FATAL else "warn"


def offered(finding: Finding) -> tuple[str, ...]:
    """What helps with a finding, in the order to try it: look, then save, then act."""
    can_save = finding.job not in (None, "system") and finding.kind in ("oom-soon", "thrashing", "limit-soon")
    can_explain = finding.action == "gc" or finding.kind in ("stuck", "idle-gpu")
    helps = {"why": can_explain, "save": can_save} if finding.pids else {}
    return tuple(filter(None, (*filter(helps.get, helps), finding.action))) or ("details",)


def key_hint(action: str, read_only: bool) -> Line:
    key, word = ACTION_KEYS[action]
    is_refused = read_only and action not in LOOKING
    return [(f" {key}", "faint" if is_refused else "key"), (f" {word} ", "faint" if is_refused else "muted")]


def finding_lines(finding: Finding, read_only: bool, width: int, max_lines: int) -> list[Line]:
    hints = [key_hint(action, read_only) for action in offered(finding)]
    hints = [[span for hint in hints for span in hint]] if width >= MIN_WIDTH_FOR_HINTS else hints[:MAX_HINTS]
    available, style = width - max(map(width_of, hints)) - 4, finding_style(finding)
    parts = wrap(printable(finding.summary[: width * (max_lines + 1)]), available)
    if parts[max_lines:]:
        parts[max_lines - 1 :] = [clip(" ".join(parts[max_lines - 1 :]), available)]
    return [
        spread([("   " if index else " ! ", f"{style} strong"), (part, style)], hint, width)
        for index, (part, hint) in enumerate(zip(parts, chain(hints, repeat([])), strict=False))
    ]


def fitting_findings(
    snapshot: Snapshot, first: int, width: int, room: int
) -> list[tuple[Finding, list[Line]]]:
    """The findings from `first` on that fit whole in `room` lines, with one left to count any others."""
    findings, shown = snapshot.findings, list[tuple[Finding, list[Line]]]()
    max_lines = min(MAX_LINES, room - 1)
    for finding in findings[first:]:
        parts = finding_lines(finding, snapshot.read_only, width, max_lines)
        room -= len(parts)
        if room < (len(shown) + 1 < len(findings)):
            break
        shown.append((finding, parts))
    return shown
