"""The one table of columns. It drives the screen, the text view, sorting and the help."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jobtop.text import printable
from jobtop.units import HOUR, MIB, MINUTE, format_duration, format_growth, format_size
from jobtop_tui.drawing.row_values import RowValues
from jobtop_tui.drawing.styled_text import Span

STATES = {
    "running": ("R", "good"),
    "sleeping": ("S", "muted"),
    "disk-wait": ("D", "warn"),
    "stopped": ("T", "warn"),
    "zombie": ("Z", "bad"),
    "idle": ("I", "muted"),
}
NOTABLE_GROWTH = 10 * MIB / MINUTE  # programs grow more slowly than this as their caches fill
WARM_UP = 5 * MINUTE  # until then nearly every program does, jobtop included
_BLANK = ("", "")


class Column(NamedTuple):
    title: str
    description: str
    width: int
    cell: Callable[[RowValues, float], Span]  # given the snapshot's clock
    order: Callable[[RowValues], Any]  # what comes first is what a person looks for
    left: bool = False


def used_of(used: int | None, limit: int | None) -> str:
    """`46.9/64G`, `900M/2G`, or `?/80G`."""
    first = "?" if used is None else format_size(used)
    if limit is None:
        return first
    last = format_size(limit)
    return f"{first[:-1] if used and first[-1] == last[-1] else first}/{last}"


def urgency(oom_seconds: float) -> str:
    return "bad" if oom_seconds < HOUR else "warn"


def _cpu(figures: RowValues, _: float) -> Span:
    percent = figures.cpu_percent
    if percent is None or figures.state == "zombie":
        return _BLANK
    text = (
        f"{percent:.1f}"
        if percent < 9.95
        else f"{percent:.0f}"
        if percent < 9999
        else f"{percent / 1e3:.0f}k"
    )
    return text, "muted" if percent < 0.05 else "" if percent < 50 else "good"


def _memory(figures: RowValues, _: float) -> Span:
    if figures.state == "zombie":
        return _BLANK
    return "≤" * figures.upper_bound + used_of(figures.memory, figures.limit), ""


def _gpu(figures: RowValues, _: float) -> Span:
    if figures.state == "zombie":
        return _BLANK
    if figures.gpu_memory is None:
        return "?", "muted"
    return (format_size(figures.gpu_memory), "") if figures.gpu_memory else _BLANK


def _oom(figures: RowValues, clock: float) -> Span:
    if figures.oom_seconds is not None:
        where = " GPU" if (figures.oom_limit or "").startswith("GPU") else ""
        return f"~{format_duration(figures.oom_seconds)}{where}", f"{urgency(figures.oom_seconds)} strong"
    if not figures.growth or (figures.growth < NOTABLE_GROWTH and clock - figures.start_time < WARM_UP):
        return _BLANK
    return f"+{format_growth(figures.growth)}", "warn" if figures.growth >= NOTABLE_GROWTH else "muted"


def age(start_time: float, clock: float) -> str:
    """No finer than a minute, so that quiet rows are not repainted every second."""
    minutes = int(clock - start_time) // MINUTE
    return "<1m" if minutes < 1 else "1m" if minutes == 1 else format_duration(minutes * MINUTE)


PID = Column("PID", "Process id", 5, lambda f, _: (str(f.pid or ""), "muted"), lambda f: f.pid or 0)
USER = Column("USER", "Owner", 5, lambda f, _: (printable(f.user), "muted"), lambda f: f.user, left=True)
STATE = Column(
    "S",
    "State: R running, S sleeping, D disk wait, T stopped, Z zombie, I idle",
    1,
    lambda f, _: STATES.get(f.state or "", _BLANK),
    lambda f: "ZDTRSI".find(STATES.get(f.state or "", _BLANK)[0]),
)
CPU = Column("CPU%", "100 is one core", 4, _cpu, lambda f: -(f.cpu_percent or 0))
MEMORY = Column(
    "MEM",
    "A process's RSS. A job or a fold counts shared pages once; ≤ marks an upper bound",
    6,
    _memory,
    lambda f: -f.memory,
)
GPU = Column("GPU", "GPU memory, summed over GPUs; ? if unknown", 5, _gpu, lambda f: -(f.gpu_memory or 0))
OOM = Column(
    "OOM IN",
    "Time until a limit is reached, or the growth while there is no forecast",
    9,
    _oom,
    lambda f: (f.oom_seconds is None, f.oom_seconds or 0, -(f.growth or 0)),
)
AGE = Column(
    "AGE",
    "Time since it started",
    4,
    lambda f, clock: (age(f.start_time, clock), "muted"),
    lambda f: f.start_time,
)
COMMAND = Column(
    "COMMAND",
    "Command line, with secrets masked",
    0,
    lambda *_: _BLANK,
    lambda f: f.name.casefold(),
    left=True,
)
COLUMNS = (PID, USER, STATE, CPU, MEMORY, GPU, OOM, AGE, COMMAND)
