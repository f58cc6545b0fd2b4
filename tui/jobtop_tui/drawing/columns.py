"""The table of the default columns. It drives the screen, the text view, sorting and the help.

To add a column, add an entry to `COLUMNS`. A fold is one row for several siblings that run the same command.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

from jobtop.snapshot import (
    Job,
    Process,
    Snapshot,
    gpu_memory_of,
    gpu_use_of,
    held_by,
    is_upper_bound,
    sum_of_known,
)
from jobtop.text import printable
from jobtop.units import (
    HOUR,
    KIB,
    MIB,
    MINUTE,
    format_duration,
    format_estimate,
    format_growth,
    format_size,
)
from jobtop_tui.drawing.styled_text import Span, cell_len

ValueT = TypeVar("ValueT")

STATES = {
    "running": ("R", "good"),
    "sleeping": ("S", "muted"),
    "disk-wait": ("D", "warn"),
    "stopped": ("T", "warn"),
    "zombie": ("Z", "bad"),
    "idle": ("I", "muted"),
}
NOTABLE_GROWTH = 10 * MIB / MINUTE  # programs grow more slowly than this as their caches fill
WARM_UP = 5 * MINUTE  # until then nearly every program grows, jobtop included
OPTIONAL_SUMS = "threads", "cpu_seconds"  # fields that a process has only while their columns are shown
GPU_COLUMNS_WIDTH = 20  # GPU, its shortest sparkline, GPU% and ON
BLANK = ("", "")


class Layout(NamedTuple):
    """What the width of a column may depend on."""

    snapshot: Snapshot
    width: int  # of the whole table
    highest_pid: int

    @property
    def room(self) -> int:
        """The width that decides on the extras, which must not push the command off a GPU node's screen."""
        return self.width - GPU_COLUMNS_WIDTH * bool(self.snapshot.gpus)


class Column(Struct, Generic[ValueT], frozen=True, eq=False):
    """How to get a value for each kind of row, and how to show it and sort by it."""

    title: str
    description: str
    width: Callable[[Layout], int]  # 0 leaves the column out
    of_process: Callable[[Process], ValueT]
    of_fold: Callable[[Sequence[Process]], ValueT]
    of_job: Callable[[Job], ValueT]
    cell: Callable[[ValueT, float], Span]  # given the snapshot's clock
    order: Callable[[ValueT], Any]  # a sort key that puts first what a person looks for
    left: bool = False
    blank_for_zombies: bool = False
    under_job_title: bool = False  # a job's row has its name here instead
    sparkline: Literal["memory", "gpu"] | None = None  # the history that is drawn beside it

    def wide_width(self, layout: Layout) -> int:
        """Its width once it has been chosen, even if the terminal is too narrow to show it by default."""
        return self.width(layout) or self.width(layout._replace(width=1000))

    def of_processes(self, processes: Sequence[Process]) -> ValueT:
        return self.of_process(processes[0]) if len(processes) == 1 else self.of_fold(processes)


class _Memory(Struct, gc=False):
    used: int
    upper_bound: bool = False  # `used` counts some shared pages twice
    limit: int | None = None


class _Trend(Struct, gc=False):
    oom_seconds: float | None
    growth: float | None
    start_time: float
    oom_limit: str | None = None


def used_of(used: int | None, limit: int | None) -> str:
    """Format a size against its limit, as in `46.9/64G`, `900M/2G` or `?/80G`."""
    first = "?" if used is None else format_size(used)
    if limit is None:
        return first
    last = format_size(limit)
    return f"{first[:-1] if used and first[-1] == last[-1] else first}/{last}"


def urgency(oom_seconds: float) -> str:
    """The style for a forecast."""
    return "bad" if oom_seconds < HOUR else "warn"


def age(start_time: float, clock: float) -> str:
    """Format an age no finer than a minute, so that quiet rows are not repainted every second."""
    minutes = int(clock - start_time) // MINUTE
    return "<1m" if minutes < 1 else "1m" if minutes == 1 else format_duration(minutes * MINUTE)


def index_ranges(indexes: Iterable[int]) -> str:
    """Format the indexes of GPUs, as in `0-3,6`."""
    chosen = set(indexes)
    firsts, lasts = (sorted(index for index in chosen if index + step not in chosen) for step in (-1, 1))
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def _user_width(layout: Layout) -> int:
    if layout.room < 100:
        return 5 if layout.width >= 72 else 0
    users = {job.user for job in layout.snapshot.jobs}
    return max(8, min(max((cell_len(printable(user)) for user in users), default=0), 12))


def _fold_state(fold: Sequence[Process]) -> str:
    states = {process.state for process in fold}
    return next((state for state in ("disk-wait", "stopped", "running") if state in states), min(states))


def _cpu_cell(percent: float | None, _: float) -> Span:
    if percent is None:
        return BLANK
    style = "muted" if percent < 0.05 else "" if percent < 50 else "good"
    if percent < 9.95:
        return f"{percent:.1f}", style
    return f"{percent:.0f}" if percent < 9999 else f"{percent / 1e3:.0f}k", style


def _memory_width(layout: Layout) -> int:
    has_limits = any(job.limit for job in layout.snapshot.jobs)
    return len("≤46.9/128G") + (layout.room >= 100) if has_limits else 6


def _fold_memory(fold: Sequence[Process]) -> _Memory:
    used = sum(map(held_by, fold))
    return _Memory(used, upper_bound=any(p.pss is None and p.rss for p in fold))


def _gpu_cell(size: int | None, _: float) -> Span:
    if size is None:
        return "?", "muted"
    return (format_size(size), "") if size else BLANK


def _gpu_percent_cell(use: tuple[tuple[int, ...] | None, int | None], _: float) -> Span:
    indexes, percent = use
    if not indexes:
        return BLANK
    return ("?", "muted") if percent is None else (str(percent), "good" if percent >= 50 else "")


def _fold_trend(fold: Sequence[Process]) -> _Trend:
    forecast = [p for p in fold if p.oom_seconds is not None]
    soonest = min(forecast, key=lambda p: p.oom_seconds or 0, default=fold[0])
    growth = sum_of_known(p.growth for p in fold)
    return _Trend(soonest.oom_seconds, growth, min(p.start_time for p in fold), soonest.oom_limit)


def _trend_cell(trend: _Trend, clock: float) -> Span:
    if trend.oom_seconds is not None:
        where = " GPU" if (trend.oom_limit or "").startswith("GPU") else ""
        return f"{format_estimate(trend.oom_seconds)}{where}", f"{urgency(trend.oom_seconds)} strong"
    if not trend.growth or (trend.growth < NOTABLE_GROWTH and clock - trend.start_time < WARM_UP):
        return BLANK
    return f"+{format_growth(trend.growth)}", "warn" if trend.growth >= NOTABLE_GROWTH else "muted"


def _rate_column(title: str, description: str, rate: Callable[[Process | Job], int | None]) -> Column[Any]:
    return Column(
        title,
        description,
        width=lambda layout: 5 if layout.room >= 140 else 0,
        of_process=rate,
        of_fold=lambda fold: sum_of_known(map(rate, fold)),
        of_job=rate,
        cell=lambda moved, _: (format_size(moved), "") if (moved or 0) >= KIB else BLANK,
        order=lambda moved: -(moved or 0),
        blank_for_zombies=True,
    )


COLUMNS: tuple[Column[Any], ...] = (
    Column(
        "PID",
        "Process id",
        width=lambda layout: max(5, len(str(layout.highest_pid))),
        of_process=lambda process: process.pid,
        of_fold=lambda _: 0,
        of_job=lambda _: 0,
        cell=lambda pid, _: (str(pid or ""), "muted"),
        order=lambda pid: pid,
        under_job_title=True,
    ),
    Column(
        "USER",
        "Owner",
        width=_user_width,
        of_process=lambda process: process.user,
        of_fold=lambda fold: fold[0].user if all(p.user == fold[0].user for p in fold) else "*",
        of_job=lambda job: job.user,
        cell=lambda user, _: (printable(user), "muted"),
        order=lambda user: user,
        left=True,
        under_job_title=True,
    ),
    Column(
        "S",
        "R running, S sleeping, D disk wait, T stopped, Z zombie, I idle",
        width=lambda _: 1,
        of_process=lambda process: process.state,
        of_fold=_fold_state,
        of_job=lambda _: "",
        cell=lambda state, _: STATES.get(state, BLANK),
        order=lambda state: "ZDTRSI".find(STATES.get(state, BLANK)[0]),
        under_job_title=True,
    ),
    Column(
        "CPU%",
        "100 is one core",
        width=lambda layout: 4 if layout.width >= 56 else 0,
        of_process=lambda process: process.cpu_percent,
        of_fold=lambda fold: sum_of_known(p.cpu_percent for p in fold),
        of_job=lambda job: job.cpu_percent,
        cell=_cpu_cell,
        order=lambda percent: -(percent or 0),
        blank_for_zombies=True,
    ),
    Column(
        "MEM",
        "Memory that cannot be reclaimed; ≤ if shared pages count twice",
        width=_memory_width,
        of_process=lambda process: _Memory(held_by(process)),
        of_fold=_fold_memory,
        of_job=lambda job: _Memory(held_by(job), is_upper_bound(job), job.limit),
        cell=lambda memory, _: ("≤" * memory.upper_bound + used_of(memory.used, memory.limit), ""),
        order=lambda memory: -memory.used,
        blank_for_zombies=True,
        sparkline="memory",
    ),
    Column(
        "GPU",
        "GPU memory, summed over GPUs; ? if unknown",
        width=lambda layout: 5 if layout.snapshot.gpus else 0,
        of_process=lambda process: process.gpu_memory,
        of_fold=gpu_memory_of,
        of_job=lambda job: job.gpu_memory,
        cell=_gpu_cell,
        order=lambda size: -(size or 0),
        blank_for_zombies=True,
        sparkline="gpu",
    ),
    Column(
        "GPU%",
        "Its share of GPU time, summed over GPUs; ? if unknown",
        width=lambda layout: 4 if layout.snapshot.gpus and layout.width >= 72 else 0,
        of_process=lambda process: (process.gpus, process.gpu_percent),
        of_fold=gpu_use_of,
        of_job=lambda job: (job.gpus, job.gpu_percent),
        cell=_gpu_percent_cell,
        order=lambda use: (not use[0], -(use[1] or 0)),
    ),
    Column(
        "ON",
        "The GPUs that it uses",
        width=lambda layout: (
            (3 if layout.width < 120 else 5) if layout.snapshot.gpus and layout.width >= 72 else 0
        ),
        of_process=lambda process: process.gpus,
        of_fold=lambda fold: gpu_use_of(fold)[0],
        of_job=lambda job: job.gpus,
        cell=lambda indexes, _: (index_ranges(indexes), "gpu") if indexes else BLANK,
        order=lambda indexes: (not indexes, indexes or ()),
        left=True,
    ),
    Column(
        "OOM IN",
        "Time until a limit is reached, or else how fast it grows",
        width=lambda _: 9,
        of_process=lambda p: _Trend(p.oom_seconds, p.growth, p.start_time, p.oom_limit),
        of_fold=_fold_trend,
        of_job=lambda job: _Trend(job.oom_seconds, job.growth, job.start_time),
        cell=_trend_cell,
        order=lambda trend: (trend.oom_seconds is None, trend.oom_seconds or 0, -(trend.growth or 0)),
    ),
    _rate_column("RD/s", "Bytes read a second, from files, pipes and sockets", lambda it: it.read_rate),
    _rate_column("WR/s", "Bytes written a second", lambda it: it.write_rate),
    Column(
        "AGE",
        "Time since it started",
        width=lambda layout: 4 if layout.room >= 100 else 0,
        of_process=lambda process: process.start_time,
        of_fold=lambda fold: min(p.start_time for p in fold),
        of_job=lambda job: job.start_time,
        cell=lambda start_time, clock: (age(start_time, clock), "muted"),
        order=lambda start_time: start_time,
    ),
    Column(
        "COMMAND",
        "Command line, with secrets masked",
        width=lambda _: 0,  # the table draws it last, in the width that is left
        of_process=lambda process: process.name,
        of_fold=lambda fold: fold[0].name,
        of_job=lambda job: job.name,
        cell=lambda *_: BLANK,
        order=str.casefold,
        left=True,
    ),
)
BY_TITLE = {column.title: column for column in COLUMNS}
