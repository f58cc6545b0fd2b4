"""Draws metadata files: a row for each, and the evidence and the log of one."""

from collections import Counter
from collections.abc import Sequence

from jobtop.sample import MetadataFile, Verdict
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


def tally(files: Sequence[MetadataFile]) -> Line:
    """Finished files are not counted, since a snapshot holds only the newest."""
    counts = Counter(file.verdict for file in files if file.verdict != "finished")
    return joined([[(f"{count:,} {verdict}", STYLES[verdict])] for verdict, count in counts.items()])


def row(file: MetadataFile, tagged: bool, width: int) -> Line:
    start = [
        ("*" if tagged else " ", "accent"),
        (f"{file.verdict:<11}", STYLES[file.verdict]),
        (f"{printable(file.format)[:FORMAT_WIDTH]:<{FORMAT_WIDTH}} ", "muted"),
    ]
    room = width - sum(cell_len(words) for words, _ in start)
    return [*start, (_ending(printable(file.path), room), "muted" if file.verdict == "finished" else "")]


def evidence(file: MetadataFile, width: int) -> list[Line]:
    return [
        line for fact in file.evidence for line in paragraph(printable(fact), width, "", (" · ", "muted"))
    ]


def detail(file: MetadataFile, log: Sequence[str], width: int, height: int) -> list[Line]:
    """The log gets what room is left, and shows its end."""
    lines = [rule(width, [(file.verdict, STYLES[file.verdict])])]
    lines += inset(file.path, width, "strong") + evidence(file, width)
    room = height - len(lines) - 1
    if log and room > 0:
        lines.append(rule(width, [("log", "muted")]))
        lines += [crop([(f" {printable(line.expandtabs())}", "muted")], width) for line in log[-room:]]
    return lines


def _ending(path: str, width: int) -> str:
    """The end of a path says the most."""
    if cell_len(path) <= width:
        return path
    path = path[-width:]
    while path and cell_len(path) > width - 3:
        path = path[1:]
    return f"...{path}"  # in ASCII an ellipsis is drawn as ~, which would read as the home folder
