"""Every limit in full: how full it is and with what, what grows, and whom the kernel would kill."""

from collections.abc import Mapping

from jobtop.snapshot import Gpu, Job, Limit, Process, Snapshot, time_left
from jobtop.text import printable
from jobtop.units import format_duration, format_growth, format_size
from jobtop_tui.drawing.columns import urgency
from jobtop_tui.drawing.gauges import (
    MIN_STALLED_PERCENT,
    Gauge,
    amount_of,
    first_limit,
    format_forecast,
    growth_of,
)
from jobtop_tui.drawing.labelled_fields import LABEL_WIDTH, field, job_named, named
from jobtop_tui.drawing.styled_text import Line, joined, rule, width_of

MAX_NAMED = 8


def limits_page(snapshot: Snapshot, width: int) -> list[Line]:
    processes, gpus = {p.pid: p for p in snapshot.processes}, {gpu.label: gpu for gpu in snapshot.gpus}
    lines: list[Line] = []
    for limit in sorted(snapshot.limits, key=lambda limit: limit.forecast is None):
        gpu = gpus.pop(limit.name, None)
        title = [
            (printable(limit.name), "strong"),
            (f"  {printable(gpu.name) if gpu else limit.kind}", "muted"),
        ]
        lines += [rule(width, title, [(amount_of(limit), "")]), *_bar(limit, width)]
        lines += limit_fields(limit, snapshot, processes, width)
        lines += _gpu_fields(gpu, processes, width) if gpu else []
        lines.append([])
    for job in timed_jobs(snapshot):
        title = [(printable(job.id), "strong"), ("  time", "muted")]
        lines.append(rule(width, title, [(f"{format_duration(time_left(job, snapshot) or 0)} left", "")]))
        lines += [*field("comes first", first_limit(job, snapshot), width), []]
    for gpu in gpus.values():
        title = [(gpu.label, "strong"), (f"  {printable(gpu.name)}", "muted")]
        lines += [rule(width, title), *_gpu_fields(gpu, processes, width), []]
    return lines or [[(" jobtop can read no limit here.", "muted")]]


def timed_jobs(snapshot: Snapshot) -> list[Job]:
    """The jobs that have a time limit, the one with the least left first."""
    return sorted((job for job in snapshot.jobs if job.end_time), key=lambda job: job.end_time or 0)


def limit_fields(
    limit: Limit, snapshot: Snapshot, processes: Mapping[int, Process], width: int
) -> list[Line]:
    def with_rate(pid: int) -> str:
        is_ram = limit.kind != "gpu" and not limit.is_count
        growth = processes[pid].growth if pid in processes and is_ram else None
        return named(pid, processes) + (f" (+{format_growth(growth)})" if growth else "")

    lines = field("job", job_named(limit.job, snapshot), width)
    if limit.swap:
        lines += field("swap", f"{format_size(limit.swap)} of the limit is swap", width)
    if forecast := limit.forecast:
        lines += field("reached in", format_forecast(forecast), width, f"{urgency(forecast.seconds)} strong")
    if limit.growth:
        shared = f", {format_growth(limit.shared_growth)} of it shared memory" if limit.shared_growth else ""
        lines += field("growth", f"{growth_of(limit)}{shared}", width, "warn")
    lines += field("what grows", ", ".join(map(with_rate, limit.growing[:MAX_NAMED])), width)
    lines += field("what piles up", limit.piling_up, width)
    if limit.refused:
        lines += field("refused", f"{limit.refused:,} so far", width, "warn")
    if limit.victim is not None:
        lines += field("likely victim", f"the kernel would kill {named(limit.victim, processes)}", width)
    if limit.oom_kills:
        lines += field("OOM kills", f"{limit.oom_kills:,} so far", width, "warn")
    if limit.high:
        effect = "the kernel is throttling it" if limit.throttled else "above it, the kernel throttles"
        lines += field("memory.high", f"{format_size(limit.high)}: {effect}", width, "warn" * limit.throttled)
    if (limit.stalled_percent or 0) >= MIN_STALLED_PERCENT:
        text = f"all work waited for memory for {limit.stalled_percent:.1f}% of the last 10 s"
        lines += field("thrashing", text, width, "warn")
    return lines


def _bar(limit: Limit, width: int) -> list[Line]:
    if limit.used is None:
        return field("used", "unknown: it cannot be read", width, "muted")
    parts = [("heap", limit.heap, "▇", "memory"), ("shared memory", limit.shared, "▅", "accent")]
    parts = [part for part in parts if part[1] is not None]
    rest = limit.used - sum(size or 0 for _, size, _, _ in parts)
    if not parts or rest > limit.limit / 100:
        style = "gpu" if limit.kind == "gpu" else "warn" if parts else "memory"
        parts.append(("other" if parts else "used", rest, "▆" if parts else "▇", style))
    if limit.cache is not None:
        parts.append(("reclaimable cache", limit.cache, "▃", "muted"))
    cells, filled, total = max(width - LABEL_WIDTH - 2, 1), 0, 0
    bar: Line = [(f" {f'{limit.used / max(limit.limit, 1):.0%} used':<{LABEL_WIDTH}}", "muted")]
    for _, size, glyph, style in parts:
        total += size or 0
        end = min(round(cells * total / max(limit.limit, 1)), cells)
        bar.append((glyph * (end - filled), style))
        filled = end
    bar.append(("·" * (cells - filled), "faint"))
    key = [
        [(f"{glyph} ", style), (f"{name} {format_size(size or 0)}", "")] for name, size, glyph, style in parts
    ]
    rows = [key] if width_of(joined(key)) <= cells else [key[:2], key[2:]]
    return [bar, *([(" " * (LABEL_WIDTH + 1), ""), *joined(row)] for row in rows if len(parts) > 1)]


def _gpu_fields(gpu: Gpu, processes: Mapping[int, Process], width: int) -> list[Line]:
    holders = [named(pid, processes) for pid in gpu.pids[:MAX_NAMED]]
    holders += [f"and {len(gpu.pids) - MAX_NAMED} more"] * (len(gpu.pids) > MAX_NAMED)
    idle = f"for {format_duration(gpu.idle_seconds)}" if gpu.idle_seconds else None
    return [
        *field("fault", gpu.fault, width, "bad"),
        *field("memory", "it has none of its own, and draws on RAM" if gpu.unified else None, width),
        *field("readings", "  ".join(Gauge("", "", None, gpu).readings()) or "unknown", width),
        *field("idle", idle, width, "warn"),
        *field("held by", ", ".join(holders), width),
    ]
