"""Draws one host of the overview: its row, and its details below the table."""

import time
from collections.abc import Sequence
from enum import IntEnum

from jobtop.analysis.history import History
from jobtop.remote import protocol
from jobtop.remote.host import Host
from jobtop.remote.summary import Summary
from jobtop.text import counted, printable
from jobtop.units import format_duration, format_estimate
from jobtop_tui.drawing.columns import urgency, used_of
from jobtop_tui.drawing.findings import FATAL
from jobtop_tui.drawing.gauges import format_forecast
from jobtop_tui.drawing.sparkline import Window, sparkline
from jobtop_tui.drawing.styled_text import Line, Span, clip, joined, paragraph

WIDE = 110  # columns, from which CPU% and GPU% fit


class Severity(IntEnum):
    """How bad the state of a host is, the worst first. A host that died of its leak stays at the top."""

    FATAL = 0
    FINDINGS = 1
    UNRESPONSIVE = 2
    FORECAST = 3
    CONNECTING = 4
    HEALTHY = 5


def severity(host: Host) -> Severity:
    summary = host.summary
    if summary and any(kind in FATAL for kind, _ in summary.findings):
        return Severity.FATAL
    if is_unresponsive(host):
        return Severity.UNRESPONSIVE
    if not summary:
        return Severity.CONNECTING
    if summary.findings or summary.ending:
        return Severity.FINDINGS
    return Severity.FORECAST if summary.oom else Severity.HEALTHY


def is_unresponsive(host: Host) -> bool:
    return bool(host.fault) or host.age() is not None


def connection_status(host: Host) -> str:
    """Why the data of a host is old or missing, or an empty string if it is fresh."""
    age, fault = host.age(), host.fault
    old = "" if age is None else f"{format_duration(age)} old, "
    if fault:
        return printable(f"{old}{fault}")
    return f"{old}slow" if old else "" if host.summary else "connecting…"


def next_try(host: Host) -> str:
    retry_at = host.retry_at
    if not host.fault:
        return ""
    return f"Next try in {format_duration(retry_at - time.monotonic())}." if retry_at else "Trying again…"


def host_details(host: Host, width: int) -> list[Line]:
    """The full text of all that does not fit in the host's row."""
    summary = host.summary or Summary()
    entries = [
        (" ", f"{connection_status(host)}  {next_try(host)}".strip(), "warn"),
        (" ", summary.ending, "warn"),
    ]
    entries += [(" ! ", text, _style(kind)) for kind, text in summary.findings]
    if (more := summary.finding_count - len(summary.findings)) > 0:
        entries.append(("   ", f"and {counted(more, 'more finding')}", "muted"))
    facts = [counted(summary.processes, "process")] if host.summary else []
    facts += [counted(summary.gpus, "GPU")] if summary.gpus else []
    facts += [f"{summary.oom_limit} is full in {format_forecast(summary.oom)}"] if summary.oom else []
    banner = f": {host.banner}" if host.banner else ""  # it follows "login banner", the last note
    entries.append((" ", " · ".join([*facts, *_notes(host, summary)]) + banner, "muted"))
    return [
        line
        for lead, text, style in entries
        if text
        for line in paragraph(printable(text), width - 1, style, (lead, style))
    ]


class HostTable:
    """The columns for one frame. A row is drawn once, however often the cursor passes it."""

    def __init__(self, hosts: Sequence[Host], job: str | None, width: int, now: float, since: float) -> None:
        self.width, self._job, self._wide = width, job, width >= WIDE
        self._names = min(max(4, *(len(host.name) for host in hosts)), width // 3)
        self._gpus = any(host.summary and host.summary.gpus for host in hosts)
        self._window = Window.at(now, since, 6 if width < WIDE else 10 if width < 160 else 16)
        self._rows: dict[Host, Line] = {}

    def heading(self) -> Line:
        span = f"{format_duration(self._window.span):<{self._window.buckets}}"
        titles = [f"{'HOST':<{self._names}}"]
        titles += [f"{title:>10} {span}" for title in self._gauges()]
        titles += ["CPU%", *["GPU%"] * self._gpus] if self._wide else []
        return [(f" {' '.join(titles)} {'OOM IN':>9}  FINDINGS", "strong")]

    def row(self, host: Host) -> Line:
        if host not in self._rows:
            name = (f" {clip(host.name, self._names):<{self._names}} ", "strong")
            summary, words = host.summary, connection_status(host)
            figures = self._figures(host, summary) if summary else []
            if words:
                figures = [(text, "faint") for text, _ in figures]
            remarks = [(words, "warn" if is_unresponsive(host) else "muted")] if words else _remarks(host)
            self._rows[host] = [name, *figures, (" ", ""), *remarks]
        return self._rows[host]

    def _gauges(self) -> list[str]:
        """The titles of the gauges. Where only one of RAM and JOB fits, the job's memory says more."""
        memory = ["RAM"] * (self._wide or not self._job) + ["JOB"] * bool(self._job)
        return memory + ["GPU"] * self._gpus

    def _figures(self, host: Host, summary: Summary) -> Line:
        job = summary.job_on_host(self._job)
        gauges: dict[str, tuple[int | None, int | None, History, str] | None] = {
            "RAM": (summary.memory_used, summary.memory_total, host.memory, "memory"),
            "JOB": (job.memory, job.limit, host.job_memory, "memory") if job else None,
            "GPU": (summary.gpu_used, summary.gpu_total, host.gpu_memory, "gpu") if summary.gpus else None,
        }
        line: Line = []
        for title in self._gauges():
            gauge = gauges[title]
            line += self._gauge(*gauge) if gauge else [(" " * (12 + self._window.buckets), "")]
        percents = [summary.cpu_percent, *[summary.gpu_utilization] * self._gpus] if self._wide else []
        line += [(" " * 5 if percent is None else f"{percent:4.0f} ", "muted") for percent in percents]
        return [*line, _oom(summary)]

    def _gauge(self, used: int | None, limit: int | None, history: History, style: str) -> Line:
        peaks = [None if peak is None else max(peak, 0) for peak in self._window.peaks(history)]
        return [(f"{used_of(used, limit):>10} ", ""), (sparkline(peaks, max(limit or 0, 0)) + " ", style)]


def _oom(summary: Summary) -> Span:
    if not summary.oom:
        return " " * 10, ""
    text = f"{format_estimate(summary.oom.seconds)}{' GPU' * summary.oom_limit.startswith('GPU')}"
    return f"{text:>9} ", f"{urgency(summary.oom.seconds)} strong"


def _remarks(host: Host) -> Line:
    summary = host.summary or Summary()
    parts = [[(printable(summary.ending), "warn")] if summary.ending else []]
    if summary.findings:
        kind, text = summary.findings[0]
        more = f"+{summary.finding_count - 1} " * (summary.finding_count > 1)
        parts.append([(f"! {more}", f"{_style(kind)} strong"), (printable(text), _style(kind))])
    return joined([*parts, *([(printable(note), "muted")] for note in _notes(host, summary))])


def _notes(host: Host, summary: Summary) -> list[str]:
    notes = [f"jobtop {host.version}"] if host.version not in ("", protocol.version()) else []
    notes += ["read-only"] if summary.read_only and not host.start.read_only else []
    return notes + (["login banner"] if host.banner else [])


def _style(kind: str) -> str:
    return "bad" if kind in FATAL else "warn"
