"""What the columns show, in one shape for a process, a fold of siblings and a job."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec import Struct

from jobtop.snapshot import Job, Process, gpu_memory_of, is_upper_bound

NumberT = TypeVar("NumberT", int, float)


class RowValues(Struct, gc=False):
    pid: int | None
    name: str
    user: str
    state: str | None
    start_time: float
    cpu_percent: float | None
    memory: int
    gpu_memory: int | None
    oom_seconds: float | None
    growth: float | None
    oom_limit: str | None = None
    limit: int | None = None
    upper_bound: bool = False  # `memory` counts some shared pages twice


def of_process(p: Process) -> RowValues:
    return RowValues(
        p.pid, p.name, p.user, p.state, p.start_time, p.cpu_percent, p.rss, p.gpu_memory,
        p.oom_seconds, p.growth, p.oom_limit,
    )  # fmt: skip


def of_job(job: Job) -> RowValues:
    return RowValues(
        None, job.name, job.user, None, job.start_time, job.cpu_percent, job.memory, job.gpu_memory,
        job.oom_seconds, job.growth, limit=job.limit,
        upper_bound=is_upper_bound(job),
    )  # fmt: skip


def of_processes(processes: Sequence[Process]) -> RowValues:
    first = processes[0]
    if len(processes) == 1:
        return of_process(first)
    states = {p.state for p in processes}
    doomed = [p for p in processes if p.oom_seconds is not None]
    soonest = min(doomed, key=lambda p: p.oom_seconds or 0, default=first)
    return RowValues(
        pid=None,
        name=first.name,
        user=first.user if all(p.user == first.user for p in processes) else "*",
        state=next((state for state in ("disk-wait", "stopped", "running") if state in states), min(states)),
        start_time=min(p.start_time for p in processes),
        cpu_percent=_sum(p.cpu_percent for p in processes),
        memory=sum(p.rss if p.pss is None else p.pss for p in processes),
        gpu_memory=gpu_memory_of(processes),
        oom_seconds=soonest.oom_seconds,
        growth=_sum(p.growth for p in processes),
        oom_limit=soonest.oom_limit,
        upper_bound=any(p.pss is None and p.rss for p in processes),
    )


def _sum(values: Iterable[NumberT | None]) -> NumberT | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
