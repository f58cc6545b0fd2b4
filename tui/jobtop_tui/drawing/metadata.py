"""Draws metadata files: a row for each, and the evidence and the log of one."""

from collections import Counter
from collections.abc import Sequence

from jobtop.sample.tick import MetadataFile, Verdict
from jobtop.text import printable
from jobtop_tui.drawing.styled_text import Line, cell_len, crop, inset, joined, paragraph, rule

STYLES: dict[Verdict, str] = {
    "stale": "bad",
    "blocked": "bad",
    "unknown": "warn",
    "unreadable": "warn",
    "live": "good",
    "finished": "muted",
}
FORMAT_WIDTH = 10


def verdict_counts(files: Sequence[MetadataFile]) -> Line:
    """Count the files by verdict, except finished ones, of which a snapshot holds only the newest."""
    counts = Counter(file.verdict for file in files if file.verdict != "finished")
    return joined([[(f"{count:,} {verdict}", STYLES[verdict])] for verdict, count in counts.items()])


def row(file: MetadataFile, tagged: bool, width: int) -> Line:
    start = [
        ("*" if tagged else " ", "accent"),
        (f"{file.verdict:<11}", STYLES[file.verdict]),
        (f"{printable(file.format)[:FORMAT_WIDTH]:<{FORMAT_WIDTH}} ", "muted"),
    ]
    available = width - sum(cell_len(words) for words, _ in start)
    return [
        *start,
        (_clip_start(printable(file.path), available), "muted" if file.verdict == "finished" else ""),
    ]


def evidence(file: MetadataFile, width: int) -> list[Line]:
    return [
        line for fact in file.evidence for line in paragraph(printable(fact), width, "", (" · ", "muted"))
    ]


def detail(file: MetadataFile, log: Sequence[str], width: int, height: int) -> list[Line]:
    """A file's verdict and evidence, then as much of the end of its log as fits."""
    lines = [rule(width, [(file.verdict, STYLES[file.verdict])])]
    lines += inset(file.path, width, "strong") + evidence(file, width)
    available = height - len(lines) - 1
    if log and available > 0:
        lines.append(rule(width, [("log", "muted")]))
        lines += [crop([(f" {printable(line.expandtabs())}", "muted")], width) for line in log[-available:]]
    return lines


def _clip_start(path: str, width: int) -> str:
    """Shorten a path from its start, since its end says the most."""
    if cell_len(path) <= width:
        return path
    path = path[-width:]
    while path and cell_len(path) > width - 3:
        path = path[1:]
    return f"...{path}"  # in ASCII an ellipsis is drawn as ~, which would read as the home folder
