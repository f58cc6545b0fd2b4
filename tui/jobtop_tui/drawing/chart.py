"""Memory or a count over time against a limit, in braille, with the forecast and its range."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from jobtop.analysis.history import History
from jobtop.snapshot import Forecast, Limit
from jobtop.units import MIB, format_duration, format_size
from jobtop_tui.drawing.columns import urgency
from jobtop_tui.drawing.gauges import end_of, format_forecast
from jobtop_tui.drawing.glyphs import BRAILLE, BRAILLE_DOTS
from jobtop_tui.drawing.sparkline import Peaks
from jobtop_tui.drawing.styled_text import Line, Span, joined, spread, width_of

AXIS = 7  # cells for a size and its tick
FAR_BELOW = 0.2  # of its limit; a lower curve would be a few dots high, so it gets a scale of its own


class Curve(NamedTuple):
    label: str
    history: History
    style: str


class Chart(NamedTuple):
    """A chart of one process or job (`own`), and of all that counts against the limit (`total`).

    The forecast continues `total`.
    """

    own: Curve | None
    total: Curve | None
    limit: Limit | None
    title: str
    clock: float
    marks: Sequence[float] = ()  # when garbage was collected

    def lines(self, width: int, height: int) -> list[Line]:
        cells, forecast = max(width - AXIS - 1, 8), self.limit.forecast if self.limit else None
        starts = [c.history.start for c in (self.own, self.total) if c and c.history.start is not None]
        past = max(self.clock - (starts[0] if starts else self.clock), 1)
        future = 1.05 * min(forecast.latest or float("inf"), 2 * forecast.seconds) + 1 if forecast else 0
        # Past and future share a scale unless one would crowd out the other. The axis labels both.
        now = round(cells * min(max(past / (past + future), 0.2), 0.85)) if forecast else cells
        own, total = (
            curve.history.peaks(self.clock - past, self.clock, 2 * now) if curve else []
            for curve in (self.own, self.total)
        )
        peak = max(filter(None, own if self.own else total), default=0)
        limit = self.limit.limit if self.limit else 0
        in_scale = bool(limit) and (forecast is not None or peak >= FAR_BELOW * limit)
        is_count = self.limit and self.limit.is_count
        label, least = (_format_count, 10) if is_count else (format_size, MIB)
        plot = _Plot(cells, max(height - 4, 2), max(limit, peak) if in_scale else max(1.25 * peak, least))
        legend: list[Line] = []
        if self.total and (not self.own or (in_scale and plot.differ(own, total))):
            (plot.trace if self.own else plot.fill)(total, self.total.style)
            legend.append([("⠒⠒ " if self.own else "⣿⣿ ", self.total.style), (self.total.label, "muted")])
        if self.own:
            plot.fill(own, self.own.style)
            legend.insert(0, [("⣿⣿ ", self.own.style), (self.own.label, "muted")])
        top = [("─", "bad" if in_scale and limit >= peak else "faint")] * cells
        if forecast and self.limit:
            _project(plot, top, forecast, self.limit, now, future)
            legend.append(
                [("⠔⠊", f"{urgency(forecast.seconds)} range"), (" forecast and its range", "muted")]
            )
        for mark in (mark for mark in self.marks if 0 <= self.clock - mark <= past):
            plot.mark(min(int(now * (1 - (self.clock - mark) / past)), now - 1), "GC")
        return [
            self._heading(width, in_scale),
            [(f"{label(plot.top):>{AXIS - 2}} ", "muted"), ("┌", "faint"), *_merged(top)],
            *plot.lines(label),
            _time_axis(cells, now, past, future),
            *_legend(legend, width),
        ]

    def _heading(self, width: int, in_scale: bool) -> Line:
        left: Line = [(f" {self.title}", "strong")]
        if not self.limit:
            return left
        size = f"{self.limit.limit:,}" if self.limit.is_count else format_size(self.limit.limit)
        left.append((f"  limit {size}{'' if in_scale else ', far above'}", "muted"))
        forecast = self.limit.forecast
        right = (
            [(f" {end_of(self.limit)} {format_forecast(forecast)} ", f"{urgency(forecast.seconds)} strong")]
            if forecast
            else []
        )
        return spread(left, right, width)


class _Plot:
    """A grid of cells with 2 by 4 dots each. A cell has one style, so what is drawn later covers it."""

    def __init__(self, width: int, height: int, top: float) -> None:
        self.width, self.height, self.top = width, height, top
        self._cells: dict[tuple[int, int], tuple[int, str]] = {}
        self._text: dict[tuple[int, int], str] = {}
        self._shaded: set[tuple[int, int]] = set()

    def level(self, value: float) -> int:
        return min(int(4 * self.height * value / self.top), 4 * self.height - 1)

    def differ(self, first: Peaks, second: Peaks) -> bool:
        """Whether two curves are ever more than a dot apart."""
        pairs = zip(first, second, strict=True)
        return any(abs(self.level(a or 0) - self.level(b or 0)) > 1 for a, b in pairs)

    def column(self, x: int, levels: Iterable[int], style: str) -> None:
        for level in levels:
            cell = x // 2, level // 4
            dots, before = self._cells.get(cell, (0, style))
            self._cells[cell] = (dots if before == style else 0) | BRAILLE_DOTS[3 - level % 4][x % 2], style

    def fill(self, peaks: Peaks, style: str) -> None:
        for x, peak in enumerate(peaks):
            if peak is not None:
                self.column(x, range(self.level(peak) + 1), style)

    def trace(self, peaks: Peaks, style: str, first: int = 0) -> None:
        before = None
        for x, peak in enumerate(peaks, first):
            level = None if peak is None else self.level(peak)
            if level is not None:
                low, high = sorted((level, level if before is None else before))
                self.column(x, range(low, high + 1), style)
            before = level

    def shade(self, x: int, low: float, high: float) -> None:
        self._shaded.update((x // 2, y) for y in range(self.level(low) // 4, self.level(high) // 4 + 1))

    def mark(self, x: int, label: str) -> None:
        self._text |= {(x, y): "┊" for y in range(self.height - 1) if (x, y) not in self._cells}
        first = min(x, self.width - len(label))
        self._text |= {(first + index, self.height - 1): letter for index, letter in enumerate(label)}

    def lines(self, format_value: Callable[[float], str]) -> list[Line]:
        lines = []
        for y in reversed(range(self.height)):
            ticked = y in (0, self.height // 2)
            label = format_value(self.top * y / self.height) if ticked else ""
            axis = [(f"{label:>{AXIS - 2}} ", "muted"), ("┤" if ticked else "│", "faint")]
            lines.append(axis + _merged([self._span(x, y) for x in range(self.width)]))
        return lines

    def _span(self, x: int, y: int) -> Span:
        if (x, y) in self._text:
            return self._text[x, y], "good"
        dots, style = self._cells.get((x, y), (0, ""))
        return chr(BRAILLE + dots) if dots else " ", f"{style} range" if (x, y) in self._shaded else style


def _project(plot: _Plot, top: list[Span], forecast: Forecast, limit: Limit, now: int, future: float) -> None:
    used, style, columns = limit.used or 0, urgency(forecast.seconds), 2 * (plot.width - now)

    def reached(x: int, seconds: float | None) -> float:
        return (
            used
            if seconds is None
            else used + (limit.limit - used) * x / columns * future / max(seconds, 1e-3)
        )

    for x in range(columns):
        if (low := reached(x, forecast.latest)) < limit.limit:
            plot.shade(2 * now + x, low, min(reached(x, forecast.earliest), limit.limit))
    path = [reached(x, forecast.seconds) for x in range(columns)]
    plot.trace([value if value <= limit.limit else None for value in path], style, 2 * now)
    first, likely, last = (
        min(now + int((plot.width - now) * seconds / future), plot.width - 1)
        for seconds in (forecast.earliest, forecast.seconds, forecast.latest or future)
    )
    top[first : last + 1] = [("═", style)] * (last + 1 - first)
    top[likely] = "●", style


def _format_count(count: float) -> str:
    return f"{count:.0f}" if count < 99_999.5 else f"{count / 1000:.0f}k"


def _merged(cells: list[Span]) -> Line:
    return [
        ("".join(text for text, _ in run), style) for style, run in groupby(cells, key=lambda cell: cell[1])
    ]


def _time_axis(cells: int, now: int, past: float, future: float) -> Line:
    line = spread([(f"{format_duration(past)} ago", "muted")], [("now", "muted")], min(now + 2, cells))
    ahead = [(f"in {format_duration(future)}", "muted")] if future else []
    return [(" " * AXIS, ""), *spread(line, ahead, cells)]


def _legend(entries: list[Line], width: int) -> list[Line]:
    lines: list[Line] = [[]]
    for entry in entries:
        if lines[-1] and width_of(lines[-1]) + width_of(entry) + 3 > width - AXIS:
            lines.append([])
        lines[-1] = joined([lines[-1], entry], ("   ", ""))
    return [[(" " * AXIS, ""), *line] for line in lines]
