"""A snapshot as its difference from the one before, and the history that goes with the first."""

from msgspec import Struct
from msgspec.structs import replace

from jobtop.analysis.history import Histories, History
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Snapshot

MAX_NUMBERS = 400_000  # in a dump: about 5 MB of JSON, or a full history for each of 500 processes
_SELDOM_CHANGE = ("limits", "gpus", "findings", "metadata")

HistoryDump = dict[str, list[float]]


class Delta(Struct, frozen=True, omit_defaults=True):
    changed: Snapshot  # with only the processes and jobs that changed, and nothing in the `kept` fields
    whole: bool = False  # `changed` is a whole snapshot, and needs no earlier one
    ended: tuple[int, ...] = ()
    jobs: tuple[str, ...] | None = None  # the ids of all jobs, if that list changed
    kept: tuple[str, ...] = ()  # the names of the fields that have not changed


def difference(before: Snapshot | None, after: Snapshot) -> Delta:
    if before is None:
        return Delta(after, whole=True)
    # With no dict kept from tick to tick, one pass that pops is faster than `update_processes`.
    processes, jobs = {p.pid: p for p in before.processes}, {job.id: job for job in before.jobs}
    kept = tuple(name for name in _SELDOM_CHANGE if getattr(before, name) == getattr(after, name))
    changed = replace(
        after,
        processes=tuple(p for p in after.processes if processes.pop(p.pid, None) != p),
        jobs=tuple(job for job in after.jobs if jobs.get(job.id) != job),
        **dict.fromkeys(kept, ()),
    )
    ids = tuple(job.id for job in after.jobs)
    return Delta(changed, ended=tuple(processes), jobs=None if ids == tuple(jobs) else ids, kept=kept)


def patched(before: Snapshot, delta: Delta) -> Snapshot:
    """Apply a delta. What has not changed stays the same object, which the screen relies on for speed."""
    processes = {p.pid: p for p in before.processes}
    for pid in delta.ended:
        processes.pop(pid, None)
    processes.update((p.pid, p) for p in delta.changed.processes)
    jobs = {job.id: job for job in (*before.jobs, *delta.changed.jobs)}
    return replace(
        delta.changed,
        processes=tuple(processes.values()),
        jobs=tuple(jobs[name] for name in (jobs if delta.jobs is None else delta.jobs) if name in jobs),
        **{name: getattr(before, name) for name in _SELDOM_CHANGE if name in delta.kept},
    )


def dump_histories(histories: Histories, snapshot: Snapshot) -> HistoryDump:
    dump, budget = {}, MAX_NUMBERS
    for name, history in _by_name(histories, snapshot).items():
        points = history.points
        if (budget := budget - len(points)) < 0:
            break
        dump[name] = points
    return dump


def histories_from(snapshot: Snapshot, dump: HistoryDump) -> Histories:
    histories = Histories()
    histories.add(snapshot)
    for name, history in _by_name(histories, snapshot).items():
        if (points := dump.get(name)) and len(points) % 2 == 0:
            history.points = points
            histories.start = min(histories.start or points[0], points[0])
    return histories


def _by_name(histories: Histories, snapshot: Snapshot) -> dict[str, History]:
    """The histories that are not empty, by name, the most important first."""
    named = {f"used {limit.name}": histories.used(limit.name) for limit in snapshot.limits}
    named |= {f"utilization {gpu.label}": histories.utilization(gpu) for gpu in snapshot.gpus}
    subjects: dict[str, ProcessId | str] = {job.id: job.id for job in snapshot.jobs}
    subjects |= {str(p.pid): p.id for p in sorted(snapshot.processes, key=lambda p: -p.rss)}
    for name, subject in subjects.items():
        named[f"memory {name}"] = histories.memory(subject)
        named[f"gpu_memory {name}"] = histories.gpu_memory(subject)
    return {name: history for name, history in named.items() if history.start is not None}
