"""The columns that are off until they are chosen, and the figures that are read only for them."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple, replace

from jobtop.snapshot import Job, Process, Snapshot, sum_if_all_known, sum_of_known
from jobtop.text import printable
from jobtop.units import DAY, HOUR, MINUTE, format_size
from jobtop_tui.drawing.columns import BLANK, BY_TITLE, COLUMNS, OPTIONAL_SUMS, Column, Layout

if TYPE_CHECKING:
    from jobtop.on_request import Figures


class _Process(Process, frozen=True):
    threads: int | None = None
    cpu_seconds: float | None = None
    virtual: int | None = None
    cgroup: str | None = None
    nice: int | None = None


class _Job(Job, frozen=True):
    threads: int | None = None
    cpu_seconds: float | None = None


class FigureJoiner:
    """Adds figures to a snapshot's processes and jobs, so that they are drawn and sorted like any other."""

    def __init__(self) -> None:
        self._figures: dict[int, Figures] = {}
        self._joined: dict[int, tuple[Process, Figures, _Process]] = {}

    def update(self, figures: "Iterable[Figures]") -> None:
        self._figures = {it.process.pid: it for it in figures}

    def join(self, snapshot: Snapshot) -> Snapshot:
        before, self._joined = self._joined, {}
        processes: dict[int, Process] = {}
        for process in snapshot.processes:
            processes[process.pid] = process
            if (it := self._figures.get(process.pid)) and it.process == process.id:
                entry = before.get(process.pid)
                if not entry or entry[0] is not process or entry[1] != it:  # else it keeps its struct
                    more = it.threads, it.cpu_seconds, it.virtual, it.cgroup, it.nice
                    entry = process, it, _Process(*astuple(process) + more)
                self._joined[process.pid], processes[process.pid] = entry, entry[2]

        def totals(job: Job) -> list[Any]:
            members = list(map(processes.get, job.pids))
            return [sum_of_known(getattr(it, name, None) for it in members) for name in OPTIONAL_SUMS]

        jobs = (_Job(*astuple(job), *totals(job)) for job in snapshot.jobs)
        return replace(snapshot, processes=tuple(processes.values()), jobs=tuple(jobs))


def cpu_time(seconds: float) -> str:
    """CPU time in at most six characters: `0:07`, `59:59`, `3h05m`, `12d03h`."""
    whole = int(seconds)
    if whole < HOUR:
        return f"{whole // MINUTE}:{whole % MINUTE:02}"
    if whole < 100 * HOUR:
        return f"{whole // HOUR}h{whole % HOUR // MINUTE:02}m"
    return f"{whole // DAY}d" + f"{whole % DAY // HOUR:02}h" * (whole < 100 * DAY)


def _common(values: Iterable[Any]) -> Any:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _column(
    title: str,
    description: str,
    field: str,
    width: Callable[[Layout], int],
    show: Callable[[Any], str] = str,
    *,
    summed: bool = False,
    left: bool = False,
) -> Column[Any]:
    """A column for a field. Amounts are summed and sort the largest first; the rest show what all share."""

    def value(item: Process | Job) -> Any:
        return getattr(item, field, None)

    def of_fold(fold: Sequence[Process]) -> Any:
        return sum_if_all_known(map(value, fold)) if summed else _common(map(value, fold))

    return Column(
        title,
        description,
        width=width,
        of_process=value,
        of_fold=of_fold,
        of_job=value,
        cell=lambda it, _: BLANK if it is None else (show(it), ""),
        order=lambda it: (True, 0) if it is None else (False, -it if summed else it),
        left=left,
    )


def _cgroup_end(path: str) -> str:
    """The end of a path, where cgroups differ."""
    return printable(path if len(path) <= _CGROUP_WIDTH else "…" + path[1 - _CGROUP_WIDTH :])


_CGROUP_WIDTH = 24
NEED_FIGURES = (
    _column("THR", "Threads", "threads", lambda _: 4, summed=True),
    _column("TIME", "CPU time of the living processes", "cpu_seconds", lambda _: 6, cpu_time, summed=True),
    _column("NI", "Nice value; a recording does not hold it", "nice", lambda _: 3),
    _column("VIRT", "Virtual size", "virtual", lambda _: 5, format_size, summed=True),
    _column("CGROUP", "Memory cgroup", "cgroup", lambda _: _CGROUP_WIDTH, _cgroup_end, left=True),
)
OPTIONAL = (
    _column("PPID", "The parent's pid", "ppid", BY_TITLE["PID"].width),
    _column("RANK", "Global rank in a distributed launch", "rank", lambda _: 4),
    _column(
        "RSS", "Resident memory, with shared pages in full", "rss", lambda _: 5, format_size, summed=True
    ),
    _column("PSS", "Resident memory, with shared pages split", "pss", lambda _: 5, format_size, summed=True),
    *NEED_FIGURES,
)
ALL_COLUMNS = {column.title: column for column in (*COLUMNS[:-1], *OPTIONAL, COLUMNS[-1])}
ALWAYS_SHOWN = BY_TITLE["PID"], BY_TITLE["COMMAND"]
