"""A post-mortem as one HTML page that loads nothing and runs no script."""

import time
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import jinja2

from jobtop.postmortem.report import PostMortem, Report
from jobtop.postmortem.wording import moment
from jobtop.text import printable
from jobtop.units import DAY, format_size
from jobtop_tui.drawing.sparkline import Peaks
from jobtop_tui.report.plots import Plot, plots

WIDTH, HEIGHT, BUCKETS, TICKS = 760, 200, 380, 4
HEADLINES = {
    "oom-killed": "Killed for lack of memory",
    "signalled": "Killed by a signal",
    "exited": "Exited",
    "unknown": "No end on record",
}


class Figure(NamedTuple):
    """A plot in SVG's coordinates."""

    plot: Plot
    area: str
    shared: str
    limit: float | None
    sizes: list[tuple[float, str]]
    times: list[tuple[float, str]]
    marks: list[tuple[float, str]]


def page(post_mortem: PostMortem, report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jobtop_tui.report", ""),
        autoescape=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"size": format_size, "moment": moment}
    return environment.get_template("page.html").render(
        report=report,
        headline=HEADLINES[report.cause],
        zone=time.strftime("%Z", time.localtime(report.end_time)),
        figures=[_figure(plot, post_mortem, report) for plot in plots(post_mortem)],
        width=WIDTH,
        height=HEIGHT,
    )


def _figure(plot: Plot, post_mortem: PostMortem, report: Report) -> Figure:
    top, span = plot.top, plot.end - plot.start
    fractions = [tick / TICKS for tick in range(TICKS + 1)]
    style = "%b %d %H:%M" if span > DAY / 2 else "%H:%M:%S"
    start = post_mortem.time_of(plot.start)
    marks = [(report.first_warning - start, "first warning")] if report.first_warning else []
    marks += [(event.kill.clock - plot.start, "OOM kill") for event in post_mortem.tracker.kills]
    shared = plot.peaks(BUCKETS, plot.shared) if plot.shared else []
    return Figure(
        plot,
        area=" ".join(_outlines(plot.peaks(BUCKETS), top)),
        shared=" ".join(_outlines(shared, top)) if max(filter(None, shared), default=0) > top / 100 else "",
        limit=_y(plot.limit, top) if plot.limit and plot.shows_limit else None,
        sizes=[(_y(fraction, 1), format_size(fraction * top)) for fraction in fractions],
        times=[
            (fraction * WIDTH, time.strftime(style, time.localtime(start + fraction * span)))
            for fraction in fractions
        ],
        marks=[(round(WIDTH * min(max(offset / span, 0), 1), 1), label) for offset, label in marks],
    )


def _outlines(peaks: Peaks, top: float) -> Iterator[str]:
    """A closed path for each stretch in which the value is known."""
    step = WIDTH // BUCKETS
    for known, run in groupby(enumerate(peaks), key=lambda pair: pair[1] is not None):
        if known:
            points = list(run)
            steps = "".join(f"V{_y(peak or 0, top)}h{step}" for _, peak in points)
            yield f"M{points[0][0] * step} {HEIGHT}{steps}V{HEIGHT}Z"


def _y(value: float, top: float) -> float:
    return round(HEIGHT * (1 - value / top), 1)
