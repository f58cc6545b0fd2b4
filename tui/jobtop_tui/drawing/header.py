"""The top of the screen: the node, and a gauge for each GPU and each limit worth watching."""

import functools
import math
import time
from collections.abc import Callable

from jobtop.analysis.history import Histories
from jobtop.snapshot import Limit, Snapshot, time_left
from jobtop.text import counted, printable
from jobtop.units import format_duration
from jobtop_tui.drawing.columns import used_of
from jobtop_tui.drawing.gauges import Gauge, limit_title, pressure
from jobtop_tui.drawing.sparkline import Window, area, sparkline
from jobtop_tui.drawing.styled_text import (
    Line,
    badge_line,
    cell_len,
    clip,
    crop,
    joined,
    rule,
    spread,
    width_of,
)

MIN_HEIGHT_FOR_PANELS = 32  # lines; a lower terminal needs the space for the tree
MIN_PANEL_WIDTH, MIN_CELL_WIDTH = 31, 39
MAX_LIMITS = 3  # beside RAM and the GPUs; the limits screen has them all

WindowFor = Callable[[int], Window]  # given a number of buckets


def node_line(snapshot: Snapshot, chart: Line | None = None) -> list[Line]:
    """The node's figures, the most important first."""
    node = snapshot.node
    ram = [("RAM ", "muted"), *(chart or []), (used_of(node.memory_used, node.memory_total), "")]
    cpu = "?" if node.cpu_percent is None else f"{node.cpu_percent:.0f}%"
    shm = [limit for limit in snapshot.limits if limit.kind == "shm"][:1]  # containers have more
    timed = [job for job in snapshot.jobs if job.end_time]
    left = [(printable(job.id), time_left(job, snapshot) or 0) for job in timed if len(timed) == 1]
    return [
        [(clip(printable(snapshot.host), 24), "accent strong")],
        ram,
        [("cpu ", "muted"), (f"{cpu:>3}", "")],
        *([(f"{name} ", "muted"), (f"{format_duration(seconds)} left", "")] for name, seconds in left),
        [("swap ", "muted"), (used_of(node.swap_used, node.swap_total or None), "")],
        *([("shm ", "muted"), (used_of(limit.used, limit.limit), "")] for limit in shm),
        [(counted(node.cpus, "core"), "muted")],
        [(f"{counted(len(snapshot.processes), 'process')} in {counted(len(snapshot.jobs), 'job')}", "muted")],
    ]


def header(
    snapshot: Snapshot, histories: Histories, window: WindowFor, badges: list[str], width: int, height: int
) -> list[Line]:
    host = next((limit for limit in snapshot.limits if limit.kind == "host"), None)
    panels = height >= MIN_HEIGHT_FOR_PANELS and width >= 2 * MIN_PANEL_WIDTH
    gauges = _gauges(snapshot, has_space=panels or len(snapshot.gpus) <= 2)
    chart: Line = []
    if host:
        ram = Gauge(limit_title(host, snapshot), "", host)
        if panels or host.forecast or pressure(host):
            gauges.insert(0, ram)
        if not panels:
            chart = [(sparkline(window(8).peaks(histories.used(host.name)), host.limit) + " ", ram.style)]
    right = badge_line(badges)
    if width >= 100:
        right += [(time.strftime("  %H:%M:%S ", time.localtime(snapshot.time)), "muted")]
    parts = node_line(snapshot, chart)
    while len(parts) > 2 and width_of(joined(parts)) + width_of(right) + 2 > width:
        parts.pop()
    top = spread([(" ", ""), *joined(parts)], right, width)
    if panels and gauges and len(gauges) <= 2 * (width // MIN_PANEL_WIDTH):
        return [top, *_panels(gauges, histories, window, width, height)]
    return [top, *_cells(gauges, histories, window, width, max_lines=max(height // 4, 1))]


def _gauges(snapshot: Snapshot, has_space: bool) -> list[Gauge]:
    def is_watched(limit: Limit) -> bool:
        if limit.kind in ("host", "gpu"):
            return False
        if limit.is_count:
            return limit.forecast is not None
        if limit.job and limit.kind != "manual":  # its job's row shows it too
            return bool(pressure(limit) or (has_space and limit.forecast))
        return bool(limit.forecast or pressure(limit)) or limit.kind in ("cgroup", "manual")

    watched = sorted(filter(is_watched, snapshot.limits), key=lambda it: (it.forecast is None, it.limit))
    by_name = {limit.name: limit for limit in snapshot.limits}
    return [
        *(Gauge(limit_title(limit, snapshot), "", limit) for limit in watched[:MAX_LIMITS]),
        *(Gauge(gpu.label, _model(gpu.name), by_name.get(gpu.label), gpu) for gpu in snapshot.gpus),
    ]


@functools.lru_cache(64)
def _model(name: str) -> str:
    """A short name for a GPU: `NVIDIA A100-SXM4-80GB` gives `A100`."""
    words = [word for word in name.replace("-", " ").split() if word not in ("NVIDIA", "Tesla", "GeForce")]
    numbered = next((index for index, word in enumerate(words) if not word.isalpha()), len(words))
    return printable(" ".join(words[: numbered + 1]))


def _longest_that_fits(choices: list[Line], max_width: int) -> Line:
    return next((line for line in choices if width_of(line) <= max_width), choices[-1])


def _readings(gauge: Gauge, max_width: int) -> Line:
    readings = gauge.readings()
    while readings and cell_len("  ".join(readings)) > max_width:
        readings.pop()
    return [("  ".join(readings), "muted")] if readings else []


def _panels(
    gauges: list[Gauge], histories: Histories, window: WindowFor, width: int, height: int
) -> list[Line]:
    rows = math.ceil(len(gauges) / (width // MIN_PANEL_WIDTH))
    per_row = math.ceil(len(gauges) / rows)
    chart_height = 2 if height < 44 else 5 - rows
    lines: list[Line] = []
    for first in range(0, len(gauges), per_row):
        panels = [
            _panel(
                gauge,
                histories,
                window,
                (index + 1) * width // per_row - index * width // per_row,
                chart_height,
            )
            for index, gauge in enumerate(gauges[first : first + per_row])
        ]
        lines += [[span for part in parts for span in part] for parts in zip(*panels, strict=True)]
    return lines


def _panel(
    gauge: Gauge, histories: Histories, window: WindowFor, width: int, chart_height: int
) -> list[Line]:
    inner, limit = width - 2, gauge.limit
    chart = (
        area(window(inner).peaks(histories.used(limit.name)), limit.limit, chart_height) if limit else None
    )
    alert = _longest_that_fits(gauge.alerts(), inner - 10)
    readings = _readings(gauge, inner - width_of(alert) - 6)
    return [
        _top_edge(gauge.title, gauge.model, gauge.amount, inner),
        *(
            [("│", "faint"), (text, gauge.style), ("│", "faint")]
            for text in chart or [" " * inner] * chart_height
        ),
        [("╰", "faint"), *rule(inner, readings or None, alert), ("╯", "faint")],
    ]


@functools.lru_cache(64)  # a job's GPU memory seldom moves
def _top_edge(title: str, model: str, amount: str, inner: int) -> Line:
    left = [(clip(title, inner - 18), "strong"), (f" {model}".rstrip(), "muted")]
    return [("╭", "faint"), *rule(inner, left, [(amount, "")]), ("╮", "faint")]


def _cells(
    gauges: list[Gauge], histories: Histories, window: WindowFor, width: int, max_lines: int
) -> list[Line]:
    per_row = max(min(width // MIN_CELL_WIDTH, len(gauges)), 1)
    capacity, more = per_row * max_lines, []
    if len(gauges) > capacity:
        worst = sorted(gauges, key=lambda gauge: gauge.alerts() == [[]])[: capacity - 1]
        more = [[(f" and {len(gauges) - len(worst)} more: ", "muted"), ("l", "key"), (" limits", "muted")]]
        gauges = [gauge for gauge in gauges if gauge in worst]
    size = width // per_row
    cells = [spread(_cell(gauge, histories, window, size), [], size) for gauge in gauges] + more
    limits = sum(gauge.gpu is None for gauge in gauges)
    if len(cells) > per_row and len(cells) + -limits % per_row <= capacity:
        cells[limits:limits] = [[]] * (-limits % per_row)  # the GPUs start on a line of their own
    return [joined(cells[first : first + per_row], ("", "")) for first in range(0, len(cells), per_row)]


def _cell(gauge: Gauge, histories: Histories, window: WindowFor, width: int) -> Line:
    buckets, limit = 5 if width < 60 else 12, gauge.limit
    spark = sparkline(window(buckets).peaks(histories.used(limit.name)), limit.limit) if limit else ""
    title_width = 9 if width < 48 else 14 if width < 76 or gauge.gpu else min(cell_len(gauge.title) + 1, 26)
    title = crop([(gauge.title, "strong"), (f" {gauge.model}", "muted")], title_width)
    line = [
        (" ", ""),
        *spread(title, [], title_width + 1),
        (spark, gauge.style),
        (f" {gauge.amount:>{8 + buckets - len(spark)}}", ""),
    ]
    if gauge.gpu:
        line.append((f"{'?' if gauge.gpu.utilization is None else gauge.gpu.utilization:>4}% ", "muted"))
    else:
        line.append((" ", ""))
    return line + _longest_that_fits(gauge.alerts(), width - width_of(line))
