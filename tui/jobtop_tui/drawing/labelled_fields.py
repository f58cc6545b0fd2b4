"""Headings, labelled fields and process lists, of which the details, limits and help pages are made."""

from collections.abc import Iterable, Mapping
from itertools import islice

from jobtop.snapshot import Process, Snapshot, held_by
from jobtop.text import printable
from jobtop.units import format_size
from jobtop_tui.drawing.action_targets import title_of
from jobtop_tui.drawing.styled_text import Line, clip, paragraph, rule
from jobtop_tui.drawing.table import command_spans, rank_label

LABEL_WIDTH = 14
MAX_VALUE, MAX_VALUES = 10_000, 200  # a whole command fits, and a page is drawn again on every tick


def heading(text: str, width: int) -> list[Line]:
    return [[], rule(width, [(printable(text), "strong")])]


def field(label: str, value: str | None, width: int, style: str = "") -> list[Line]:
    """A label with its wrapped value, or no lines if there is no value."""
    if not value:
        return []
    text = clip(printable(value[: MAX_VALUE + 1]), MAX_VALUE)
    return paragraph(text, width - 1, style, (f" {label:<{LABEL_WIDTH}}", "muted"))


def fields(label: str, values: Iterable[str], width: int, style: str = "") -> list[Line]:
    rest = iter(values)
    shown = list(islice(rest, MAX_VALUES))
    if more := sum(1 for _ in rest):
        shown.append(f"and {more:,} more")
    return [line for n, value in enumerate(shown) for line in field("" if n else label, value, width, style)]


def named(pid: int, processes: Mapping[int, Process]) -> str:
    return title_of(processes[pid]) if pid in processes else f"pid {pid}"


def job_named(job_id: str | None, snapshot: Snapshot) -> str | None:
    """A job's name, as its row has it, and then the id that commands take."""
    name = next((job.name for job in snapshot.jobs if job.id == job_id), job_id)
    return job_id if name == job_id else f"{name} ({job_id})"


def process_list(processes: Iterable[Process], width: int) -> list[Line]:
    ordered = sorted(processes, key=lambda process: -held_by(process))
    lines: list[Line] = [
        [
            (f" {p.pid:>7} {clip(printable(p.user), 8):<8} {p.state:<9} ", "muted"),
            (f"{format_size(held_by(p)):>5}  ", ""),
            *rank_label(p),
            *command_spans(p),
        ]
        for p in ordered[:MAX_VALUES]
    ]
    if len(ordered) > MAX_VALUES:
        lines += field("", f"and {len(ordered) - MAX_VALUES:,} more", width)
    return [*heading("Processes, by memory", width), *lines] if lines else []
