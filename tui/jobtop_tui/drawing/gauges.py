"""The title, amount, alerts and readings of a limit or a GPU, for every view that shows one."""

from typing import NamedTuple

from jobtop.snapshot import TIME_LIMIT, Forecast, Gpu, Job, Limit, Snapshot, time_left
from jobtop.text import printable
from jobtop.units import (
    MINUTE,
    format_count_growth,
    format_duration,
    format_estimate,
    format_estimate_range,
    format_growth,
    format_size,
)
from jobtop_tui.drawing.columns import urgency, used_of
from jobtop_tui.drawing.styled_text import Line

FULL_SHARE = 0.95  # a limit that rests this high has no rate to count down by
MIN_STALLED_PERCENT = 5  # percent; less is the ordinary cost of reclaim
MIN_IDLE_SECONDS = MINUTE  # shorter pauses are part of training


class Gauge(NamedTuple):
    title: str
    model: str
    limit: Limit | None
    gpu: Gpu | None = None

    @property
    def amount(self) -> str:
        if self.limit:
            return amount_of(self.limit)
        return "shares RAM" if self.gpu and self.gpu.unified else "?"

    @property
    def style(self) -> str:
        if self.limit and self.limit.forecast:
            return urgency(self.limit.forecast.seconds)
        return "gpu" if self.gpu else "memory"

    def alerts(self) -> list[Line]:
        """Its worst problem in several wordings, the longest first."""
        if self.gpu and self.gpu.fault:
            return [[(printable(self.gpu.fault), "bad")], [("FAULT", "bad")]]
        if self.limit and self.limit.is_count and self.limit.forecast and self.limit.forecast.latest == 0:
            return [[(text, "bad strong")] for text in ("at its limit", "full")]
        if self.limit and self.limit.forecast and (self.limit.used or 0) > self.limit.limit:
            return [[(text, "bad strong")] for text in ("past its limit", "past")]
        if self.limit and self.limit.forecast and not self.limit.growth and _is_full(self.limit):
            return [[(text, "bad strong")] for text in ("at its limit", "full")]
        if self.limit and (forecast := self.limit.forecast):
            end = end_of(self.limit)
            texts = f"{end} {format_forecast(forecast)}", f"{end} {format_estimate(forecast.seconds)}"
            return [[(text, f"{self.style} strong")] for text in texts]
        if self.limit and (problem := pressure(self.limit)):
            return [[(problem, "warn")], [(problem.split()[0], "warn")]]
        if self.limit and self.limit.growth:
            return [[(growth_of(self.limit), "warn")]]
        if self.gpu and (idle := self.gpu.idle_seconds or 0) >= MIN_IDLE_SECONDS:
            return [[(f"idle {format_duration(idle)}", "warn")]]
        return [[]]

    def readings(self) -> list[str]:
        """Its secondary figures, the most useful first."""
        if gpu := self.gpu:
            units = (gpu.utilization, "%"), (gpu.temperature, "°C"), (gpu.power, "W")
            unknown = [f"{format_size(gpu.unattributed)} unattributed"] if gpu.unattributed else []
            return [f"{value}{unit}" for value, unit in units if value is not None] + unknown
        return breakdown(self.limit) if self.limit else []


def amount_of(limit: Limit) -> str:
    """What is used against the limit: `46.9/64G`, or `950/1024` for a count."""
    return f"{limit.used}/{limit.limit}" if limit.is_count else used_of(limit.used, limit.limit)


def growth_of(limit: Limit) -> str:
    return f"+{(format_count_growth if limit.is_count else format_growth)(limit.growth or 0)}"


def end_of(limit: Limit) -> str:
    """The word for what comes when the limit is reached."""
    return "full" if limit.is_count else "OOM"


def first_limit(job: Job, snapshot: Snapshot) -> str | None:
    """Which of its limits the job will reach first, and when."""
    if job.first_limit == TIME_LIMIT:
        return f"its time limit, in {format_duration(time_left(job, snapshot) or 0)}"
    limit = next((limit for limit in snapshot.limits if limit.name == job.first_limit), None)
    if not (limit and limit.forecast):
        return None
    what = {"files": "open files", "tasks": "processes and threads"}.get(limit.kind, "memory")
    return f"{what}, in {format_estimate(limit.forecast.seconds)}, at {printable(limit.name)}"


def _is_full(limit: Limit) -> bool:
    return (limit.used or 0) >= FULL_SHARE * limit.limit


def format_forecast(forecast: Forecast) -> str:
    return format_estimate_range(forecast.seconds, forecast.earliest, forecast.latest)


def breakdown(limit: Limit) -> list[str]:
    parts = {"heap": limit.heap, "shared": limit.shared, "cache": limit.cache}
    return [f"{name} {format_size(size)}" for name, size in parts.items() if size is not None]


def pressure(limit: Limit) -> str:
    stalled = limit.stalled_percent or 0
    words = ["throttled"] * limit.throttled + [f"stalled {stalled:.0f}%"] * (stalled >= MIN_STALLED_PERCENT)
    return " ".join(words)


def limit_title(limit: Limit, snapshot: Snapshot) -> str:
    if limit.kind == "host":
        return "RAM + swap" if limit.swap else "RAM"
    if limit.kind == "manual":
        return "attached tree"
    job = next((job for job in snapshot.jobs if job.id == limit.job), None)
    if limit.is_count:
        return f"{limit.kind} {printable(job.name if job else limit.name.partition(' of ')[2])}"
    if job and limit.kind == "shm" and limit.name != "/dev/shm":
        return f"shm {printable(job.name)}"
    if job and limit.kind in ("cgroup", "slurm"):
        return printable(job.name)
    return printable(
        f"cgroup {limit.name.rpartition('/')[2] or '/'}" if limit.kind == "cgroup" else limit.name
    )
