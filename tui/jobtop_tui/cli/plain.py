"""A snapshot as text, for a pipe or a terminal that cannot show the screen."""

import shutil
import sys

from jobtop.snapshot import Snapshot, time_left
from jobtop.text import printable
from jobtop.units import format_duration
from jobtop_tui.cli.output import echo
from jobtop_tui.drawing.gauges import Gauge, first_limit
from jobtop_tui.drawing.glyphs import to_ascii
from jobtop_tui.drawing.header import node_line
from jobtop_tui.drawing.limits import timed_jobs
from jobtop_tui.drawing.rows import RowList
from jobtop_tui.drawing.styled_text import joined, text_of
from jobtop_tui.drawing.table import MAX_COMMAND, Table
from jobtop_tui.drawing.view import View

MIN_WIDTH = 80  # columns; with fewer the table drops some, so its rows wrap instead


def print_snapshot(snapshot: Snapshot, ascii: bool) -> None:
    """Print a snapshot. On a terminal each process takes one line, and in a pipe it keeps its command."""
    width = max(shutil.get_terminal_size().columns, MIN_WIDTH) if sys.stdout.isatty() else MAX_COMMAND
    echo(*snapshot_lines(snapshot, ascii, width))


def snapshot_lines(snapshot: Snapshot, ascii: bool, width: int = MAX_COMMAND) -> list[str]:
    """The node, its limits, the findings and every process, with a blank line between them."""
    top = text_of(joined(node_line(snapshot))) + "  READ-ONLY" * snapshot.read_only
    verdicts = [snapshot.ending.summary] if snapshot.ending else []
    verdicts += [f"! {finding.summary}" for finding in snapshot.findings]
    parts = [top], _limits(snapshot), verdicts, _tree(snapshot, width)
    lines = [printable(line).rstrip() for part in parts if part for line in ("", *part)][1:]
    return list(map(to_ascii, lines)) if ascii else lines


def _limits(snapshot: Snapshot) -> list[str]:
    gpus, limits = {gpu.label: gpu for gpu in snapshot.gpus}, {limit.name: limit for limit in snapshot.limits}
    names, lines = {job.id: f"({job.name})" for job in snapshot.jobs}, []
    for name in limits | gpus:
        limit, gpu = limits.get(name), gpus.get(name)
        gauge = Gauge(name, gpu.name if gpu else "", limit, gpu)
        whose = names.get(limit.job or "") if limit and limit.kind in {"cgroup", "shm"} else None
        notes = [name, whose, gauge.model, text_of(gauge.alerts()[0]), *gauge.readings()]
        lines.append(
            f"{limit.kind if limit else 'gpu':<6} {gauge.amount:>11}  {'  '.join(filter(None, notes))}"
        )
    for job in timed_jobs(snapshot):
        left = f"{format_duration(time_left(job, snapshot) or 0)} left"
        lines.append(f"{'time':<6} {left:>11}  {job.id}  first: {first_limit(job, snapshot)}")
    return lines


def _tree(snapshot: Snapshot, width: int) -> list[str]:
    row_list = RowList(View(folds=False))
    row_list.update(snapshot)
    table = Table.of(snapshot, width, max(row_list.trees.processes, default=0), sparklines=False)
    rows = (table.line(row, snapshot.clock) for row in row_list.rows())
    return list(map(text_of, (table.heading(row_list.view), *rows)))
