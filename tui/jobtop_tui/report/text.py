"""A post-mortem for the terminal."""

from collections.abc import Iterator

from jobtop.postmortem.report import PostMortem, Report
from jobtop.text import printable
from jobtop.units import format_duration, format_size
from jobtop_tui.drawing.chart import AXIS
from jobtop_tui.drawing.glyphs import to_ascii
from jobtop_tui.drawing.sparkline import area
from jobtop_tui.drawing.styled_text import paragraph, spread, text_of
from jobtop_tui.report.plots import Plot, plots

CHART_LINES = 8


def report_lines(post_mortem: PostMortem, report: Report, width: int, ascii: bool) -> list[str]:
    """The report as lines. The verdict is not wrapped, so that it can be searched for and pasted."""
    lines = list(report.verdict)
    for plot in plots(post_mortem):
        lines += ["", *_chart(plot, width)]
    for heading, entries in report.evidence.items():
        lines += ["", heading]
        for entry in entries:
            lines += map(text_of, paragraph(printable(entry), width, lead=("  - ", "")))
    return [(to_ascii(line) if ascii else line).rstrip() for line in lines]


def _chart(plot: Plot, width: int) -> Iterator[str]:
    cells, top = max(width - AXIS - 1, 8), plot.top
    limit = (
        f"limit {format_size(plot.limit)}{'' if plot.shows_limit else ', far above'}" if plot.limit else ""
    )
    yield f"{plot.title}{f' ({limit})' if limit else ''}"
    yield f"{format_size(top):>{AXIS - 2}} ┌{('─' if plot.shows_limit else '┄') * cells}"
    for number, line in enumerate(area(plot.peaks(cells), top, CHART_LINES), 1):
        ticked = number % (CHART_LINES // 2) == 0
        label = format_size(top * (1 - number / CHART_LINES)) if ticked else ""
        yield f"{label:>{AXIS - 2}} {'┤' if ticked else '│'}{line}"
    yield " " * AXIS + text_of(
        spread([("start", "")], [(f"+{format_duration(plot.end - plot.start)}", "")], cells)
    )
