"""The overview of many hosts: one row each, worst first, with a cursor that follows a host."""

import math
import time
from collections import Counter
from collections.abc import Sequence

from jobtop.remote.host import Host
from jobtop.remote.summary import Total, totals
from jobtop.text import counted, printable
from jobtop.units import format_estimate, format_size
from jobtop_tui.drawing.columns import urgency, used_of
from jobtop_tui.drawing.host_rows import HostTable, Severity, host_details, is_unresponsive, severity
from jobtop_tui.drawing.stable_sort import StableSorter
from jobtop_tui.drawing.styled_text import Line, clip, joined, rule, spread, with_background

MAX_TOTALS = 3
_TALLIES = {
    Severity.FATAL: ("in danger", "bad"),
    Severity.FINDINGS: ("with findings", "warn"),
    Severity.UNRESPONSIVE: ("not answering", "warn"),
    Severity.CONNECTING: ("connecting", "muted"),
}


def total_line(total: Total, hosts: int) -> Line:
    """A job's total, with the number of hosts in it, since one that does not answer is left out."""
    whole, (most, where) = total.whole, total.largest
    oom = whole.oom_seconds
    parts = [
        [(clip(whole.id, 24), "strong"), (f" {clip(whole.name, 20)}" * (whole.name != whole.id), "")],
        [(f"on {total.hosts} of {counted(hosts, 'host')}", "muted")],
        [("≤" * whole.upper_bound + used_of(whole.memory, whole.limit), "")],
        [("GPU ", "muted"), (format_size(whole.gpu_memory), "")] if whole.gpu_memory else [],
        [] if oom is None else [(f"OOM {format_estimate(oom)} on {total.soonest}", f"{urgency(oom)} strong")],
        [(f"most on {where}: {format_size(most)}", "muted")] if total.hosts > 1 else [],
        [(counted(whole.processes, "process"), "muted")],
    ]
    return [(" ", ""), *((printable(text), style) for text, style in joined(parts))]


class Overview:
    def __init__(self, hosts: Sequence[Host], job: str | None, read_only: bool) -> None:
        self._hosts, self._job, self._read_only = hosts, job, read_only
        self.order = list(hosts)
        self.page = 1
        self._cursor: Host | None = None  # until it is moved, it stays on the worst
        self._top = self._rows_at = 0
        self._started = time.monotonic()
        self._sorter: StableSorter[Host] = StableSorter()
        self.update()

    @property
    def chosen(self) -> Host:
        return self._cursor or self.order[0]

    def update(self) -> None:
        self._now = time.monotonic()
        self._severities = {host: severity(host) for host in self._hosts}
        forecasts = {host: host.summary.oom for host in self._hosts if host.summary}
        seconds = self._sorter.update({host: oom.seconds for host, oom in forecasts.items() if oom})
        self.order = sorted(
            self._hosts, key=lambda host: (self._severities[host], seconds.get(host, math.inf))
        )
        fresh = {host.name: host.summary for host in self._hosts if host.summary and host.age() is None}
        self._totals = totals(fresh, self._job)[:MAX_TOTALS]
        self._table: HostTable | None = None

    def move(self, steps: int) -> None:
        self._cursor = self.order[min(max(self.order.index(self.chosen) + steps, 0), len(self.order) - 1)]

    def point_at(self, y: int) -> bool:
        row = y - self._rows_at
        if on_a_row := 0 <= row < min(self.page, len(self.order) - self._top):
            self._cursor = self.order[self._top + row]
        return on_a_row

    def draw(self, width: int, height: int) -> list[Line]:
        if not self._table or self._table.width != width:
            self._table = HostTable(self._hosts, self._job, width, self._now, self._started)
        lines = [self._header(width), *(total_line(total, len(self._hosts)) for total in self._totals)]
        lines.append(with_background(self._table.heading(), "heading", width))
        self._rows_at, below = len(lines), min(height // 5, 6)
        self.page = max(min(height - len(lines) - below - 1, len(self.order)), 1)
        index = self.order.index(self.chosen)
        self._top = min(max(self._top, index - self.page + 1), index, len(self.order) - self.page)
        for host in self.order[self._top : self._top + self.page]:
            row = self._table.row(host)
            lines.append(with_background(row, "cursor", width) if host is self.chosen else row)
        more = "↑" * (self._top > 0) + "↓" * (self._top + self.page < len(self.order))
        lines.append(
            rule(width, [(self.chosen.name, "accent")], [(f"more {more}", "muted")] if more else None)
        )
        return lines + host_details(self.chosen, width)

    def _header(self, width: int) -> Line:
        tally = Counter(
            Severity.UNRESPONSIVE if is_unresponsive(host) else it for host, it in self._severities.items()
        )
        parts = [[(counted(len(self._hosts), "host"), "accent strong")]]
        parts += [
            [(f"{tally[key]} {words}", style)] for key, (words, style) in _TALLIES.items() if tally[key]
        ]
        if len(parts) == 1:
            parts.append([("no findings", "good")])
        right = [(" READ-ONLY ", "badge")] * self._read_only
        right += [(time.strftime("  %H:%M:%S "), "muted")] * (width >= 100)
        return spread([(" ", ""), *joined(parts)], right, width)
