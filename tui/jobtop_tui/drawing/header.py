"""The top of the screen: the node, and a gauge for each GPU and each limit worth watching."""

import math
import time
from collections.abc import Callable

from jobtop.analysis.history import Histories
from jobtop.snapshot import Gpu, Limit, Snapshot
from jobtop.text import counted, printable
from jobtop_tui.drawing.columns import used_of
from jobtop_tui.drawing.gauges import Gauge, limit_title, pressure
from jobtop_tui.drawing.sparkline import Window, area, sparkline
from jobtop_tui.drawing.styled_text import Line, badge_line, clip, crop, joined, rule, spread, width_of

PANELS_FROM = 32  # lines; a lower terminal needs its room for the tree
NARROWEST_PANEL, NARROWEST_CELL = 31, 39
MAX_LIMITS = 3  # beside RAM and the GPUs; the limits screen has them all

WindowFor = Callable[[int], Window]  # given a number of buckets


def node_line(snapshot: Snapshot, chart: Line | None = None) -> list[Line]:
    """The node's figures, the most important first."""
    node = snapshot.node
    ram = [("RAM ", "muted"), *(chart or []), (used_of(node.memory_used, node.memory_total), "")]
    cpu = "?" if node.cpu_percent is None else f"{node.cpu_percent:.0f}%"
    shm = [limit for limit in snapshot.limits if limit.kind == "shm"]
    return [
        [(clip(printable(snapshot.host), 24), "accent strong")],
        ram,
        [("cpu ", "muted"), (f"{cpu:>3}", "")],
        [("swap ", "muted"), (used_of(node.swap_used, node.swap_total or None), "")],
        *([("shm ", "muted"), (used_of(limit.used, limit.limit), "")] for limit in shm),
        [(counted(node.cpus, "core"), "muted")],
        [(f"{counted(len(snapshot.processes), 'process')} in {counted(len(snapshot.jobs), 'job')}", "muted")],
    ]


def header(
    snapshot: Snapshot, histories: Histories, window: WindowFor, badges: list[str], width: int, height: int
) -> list[Line]:
    host = next((limit for limit in snapshot.limits if limit.kind == "host"), None)
    panels = height >= PANELS_FROM and width >= 2 * NARROWEST_PANEL
    gauges = _gauges(snapshot, roomy=panels or len(snapshot.gpus) <= 2)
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
    if panels and gauges and len(gauges) <= 2 * (width // NARROWEST_PANEL):
        return [top, *_panels(gauges, histories, window, width, height)]
    return [top, *_cells(gauges, histories, window, width, most_lines=max(height // 4, 1))]


def _gauges(snapshot: Snapshot, roomy: bool) -> list[Gauge]:
    def is_watched(limit: Limit) -> bool:
        if limit.kind in ("host", "gpu"):
            return False
        if limit.job and limit.kind != "manual":  # its job's row shows it too
            return bool(pressure(limit) or (roomy and limit.forecast))
        return bool(limit.forecast or pressure(limit)) or limit.kind in ("cgroup", "manual")

    watched = sorted(filter(is_watched, snapshot.limits), key=lambda it: (it.forecast is None, it.limit))
    by_name = {limit.name: limit for limit in snapshot.limits}
    return [
        *(Gauge(limit_title(limit, snapshot), "", limit) for limit in watched[:MAX_LIMITS]),
        *(Gauge(gpu.label, _model(gpu), by_name.get(gpu.label), gpu) for gpu in snapshot.gpus),
    ]


def _model(gpu: Gpu) -> str:
    """`NVIDIA A100-SXM4-80GB` is an A100."""
    words = [
        word for word in gpu.name.replace("-", " ").split() if word not in ("NVIDIA", "Tesla", "GeForce")
    ]
    numbered = next((index for index, word in enumerate(words) if not word.isalpha()), len(words))
    return printable(" ".join(words[: numbered + 1]))


def _longest(choices: list[Line], room: int) -> Line:
    return next((line for line in choices if width_of(line) <= room), choices[-1])


def _readings(gauge: Gauge, room: int) -> Line:
    readings = gauge.readings()
    return _longest(
        [[("  ".join(readings[:count]), "muted")] for count in range(len(readings), -1, -1)], room
    )


def _panels(
    gauges: list[Gauge], histories: Histories, window: WindowFor, width: int, height: int
) -> list[Line]:
    shelves = math.ceil(len(gauges) / (width // NARROWEST_PANEL))
    across = math.ceil(len(gauges) / shelves)
    depth = 2 if height < 44 else 5 - shelves
    lines: list[Line] = []
    for first in range(0, len(gauges), across):
        panels = [
            _panel(gauge, histories, window, (index + 1) * width // across - index * width // across, depth)
            for index, gauge in enumerate(gauges[first : first + across])
        ]
        lines += [[span for part in parts for span in part] for parts in zip(*panels, strict=True)]
    return lines


def _panel(gauge: Gauge, histories: Histories, window: WindowFor, width: int, depth: int) -> list[Line]:
    inner, limit = width - 2, gauge.limit
    chart = area(window(inner).peaks(histories.used(limit.name)), limit.limit, depth) if limit else None
    title = [(clip(gauge.title, inner - 18), "strong"), (f" {gauge.model}".rstrip(), "muted")]
    alert = _longest(gauge.alerts(), inner - 10)
    readings = _readings(gauge, inner - width_of(alert) - 6)
    return [
        [("╭", "faint"), *rule(inner, title, [(gauge.amount, "")]), ("╮", "faint")],
        *([("│", "faint"), (text, gauge.style), ("│", "faint")] for text in chart or [" " * inner] * depth),
        [("╰", "faint"), *rule(inner, readings if width_of(readings) else None, alert), ("╯", "faint")],
    ]


def _cells(
    gauges: list[Gauge], histories: Histories, window: WindowFor, width: int, most_lines: int
) -> list[Line]:
    across = max(min(width // NARROWEST_CELL, len(gauges)), 1)
    room, more = across * most_lines, []
    if len(gauges) > room:
        worst = sorted(gauges, key=lambda gauge: gauge.alerts() == [[]])[: room - 1]
        more = [[(f" and {len(gauges) - len(worst)} more: ", "muted"), ("l", "key"), (" limits", "muted")]]
        gauges = [gauge for gauge in gauges if gauge in worst]
    size = width // across
    cells = [spread(_cell(gauge, histories, window, size), [], size) for gauge in gauges] + more
    limits = sum(gauge.gpu is None for gauge in gauges)
    if len(cells) > across and len(cells) + -limits % across <= room:
        cells[limits:limits] = [[]] * (-limits % across)  # the GPUs start on a line of their own
    return [joined(cells[first : first + across], ("", "")) for first in range(0, len(cells), across)]


def _cell(gauge: Gauge, histories: Histories, window: WindowFor, width: int) -> Line:
    buckets, limit = 5 if width < 60 else 12, gauge.limit
    spark = (
        sparkline(window(buckets).peaks(histories.used(limit.name)), limit.limit) if limit else " " * buckets
    )
    title = crop([(gauge.title, "strong"), (f" {gauge.model}", "muted")], 9 if width < 48 else 14)
    line = [
        (" ", ""),
        *spread(title, [], 10 if width < 48 else 15),
        (spark, gauge.style),
        (f" {gauge.amount:>8}", ""),
    ]
    if gauge.gpu:
        line.append((f"{'?' if gauge.gpu.utilization is None else gauge.gpu.utilization:>4}% ", "muted"))
    else:
        line.append((" ", ""))
    return line + _longest(gauge.alerts(), width - width_of(line))
