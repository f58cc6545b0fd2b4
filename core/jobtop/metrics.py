"""A snapshot as Prometheus metrics. No label holds a pid or a command line, and their number is bounded."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar, get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from jobtop.analysis.jobs.aliases import without_manager
from jobtop.snapshot import FindingKind, Gpu, Job, Limit, ProcessOnGpu, Snapshot, sum_if_all_known
from jobtop.text import printable
from jobtop.units import MIB

# A kubelet takes up to 250 pods in practice, and a pod has a limit of its own and one for each container.
MAX_JOBS, MAX_LIMITS = 250, 500
MAX_NAME = 64
TRANSIENT_SIZE, TRANSIENT_SECONDS = 4 * MIB, 30
_NAMED_FOR_A_PID = ("launch", "run", "tree", "orphans")

T = TypeVar("T")
KeyT = TypeVar("KeyT", bound=tuple[str, ...])


class OwnerLabels(NamedTuple):
    """Whose a job is in its scheduler's terms. A series has only those that apply."""

    slurm_job_id: str = ""
    namespace: str = ""
    pod: str = ""


_JOB_LABELS = ("job_id", "job_kind", "job_name", "user", *OwnerLabels._fields)  # `job` is Prometheus's own
_LIMIT_LABELS = ("kind", "name", "job_id", "user", *OwnerLabels._fields)
_OTHER = ("other", "other", "", "", *OwnerLabels())


class Metrics(Collector):
    """Collects metrics from the latest snapshot, so that a scrape never waits for the machine."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def collect(self) -> Iterator[GaugeMetricFamily]:
        snapshot = self.snapshot
        yield GaugeMetricFamily(
            "jobtop_sample_timestamp_seconds", "When the machine was last sampled.", snapshot.time
        )
        yield from _families(_JOB_LABELS, _jobs(snapshot), _JOB_METRICS)
        yield from _families(_LIMIT_LABELS, _limits(snapshot, counts=False), _LIMIT_METRICS)
        yield from _families(_LIMIT_LABELS, _limits(snapshot, counts=True), _COUNT_METRICS)
        yield from _families(("name",), {(gpu.label,): gpu for gpu in snapshot.gpus}, _GPU_METRICS)
        yield from _families(("name", "rank", *_JOB_LABELS), _on_gpus(snapshot), _GPU_PROCESS_METRICS)
        throttled = {(gpu.label, why): 1 for gpu in snapshot.gpus for why in gpu.throttled or ()}
        yield _gauge(
            "gpu_throttled", "1 for each reason why its clocks are held down.", ("name", "reason"), throttled
        )
        found = Counter(finding.kind for finding in snapshot.findings)
        kinds = [kind for kind in get_args(FindingKind) if found[kind] or kind not in snapshot.unchecked]
        yield _gauge(
            "findings",
            "How many things are wrong. A kind is absent until there is enough history to check it.",
            ("kind",),
            {(kind,): found[kind] for kind in kinds},
        )


_JOB_METRICS: dict[str, tuple[str, Callable[[list[Job]], float | None]]] = {
    "job_memory_bytes": ("A job's memory.", lambda jobs: sum(job.memory for job in jobs)),
    "job_memory_limit_bytes": (
        "The lowest memory limit that applies to this job alone.",
        lambda jobs: jobs[0].limit if len(jobs) == 1 else None,
    ),
    "job_gpu_memory_bytes": (
        "A job's GPU memory, summed over GPUs.",
        lambda jobs: sum_if_all_known(job.gpu_memory for job in jobs),
    ),
    "job_end_timestamp_seconds": (
        "When Slurm's time limit will end a job.",
        lambda jobs: jobs[0].end_time if len(jobs) == 1 else None,
    ),
    "job_oom_seconds": (
        "The forecast time until a job reaches a limit. Absent without a forecast.",
        lambda jobs: min((job.oom_seconds for job in jobs if job.oom_seconds is not None), default=None),
    ),
}
_LIMIT_METRICS: dict[str, tuple[str, Callable[[Limit], float | None]]] = {
    "limit_size_bytes": ("A limit, with the swap that it may use.", lambda limit: limit.limit),
    "limit_used_bytes": ("What cannot be reclaimed under a limit.", lambda limit: limit.used),
    "limit_oom_seconds": (
        "The forecast time until a limit is reached. Absent without a forecast.",
        lambda limit: limit.forecast.seconds if limit.forecast else None,
    ),
}
_COUNT_METRICS: dict[str, tuple[str, Callable[[Limit], float | None]]] = {
    "count_limit_size": (
        "A limit on open files or tasks that is near or nearing.",
        lambda limit: limit.limit,
    ),
    "count_limit_used": ("The open files or tasks under that limit.", lambda limit: limit.used),
    "count_limit_reached_seconds": _LIMIT_METRICS["limit_oom_seconds"],
}

_GPU_METRICS: dict[str, tuple[str, Callable[[Gpu], float | None]]] = {
    "gpu_utilization_ratio": (
        "The share of time in which a kernel ran.",
        lambda gpu: _ratio(gpu.utilization),
    ),
    "gpu_power_watts": ("The power that its card draws.", lambda gpu: gpu.power),
    "gpu_power_limit_watts": ("The cap on that power.", lambda gpu: gpu.power_limit),
    "gpu_temperature_celsius": ("Its card's temperature.", lambda gpu: gpu.temperature),
    "gpu_ecc_uncorrected_errors": ("Since the driver was loaded.", lambda gpu: gpu.ecc_uncorrected),
}
_GPU_PROCESS_METRICS: dict[str, tuple[str, Callable[[list[ProcessOnGpu]], float | None]]] = {
    "gpu_process_memory_bytes": (
        "The memory that a rank, or a job without ranks, holds on a GPU.",
        lambda uses: sum_if_all_known(use.memory for use in uses),
    ),
    "gpu_process_utilization_ratio": (
        "Its share of that GPU's time.",
        lambda uses: _ratio(sum_if_all_known(use.percent for use in uses)),
    ),
}


def _ratio(percent: int | None) -> float | None:
    return None if percent is None else percent / 100


def _on_gpus(snapshot: Snapshot) -> dict[tuple[str, ...], list[ProcessOnGpu]]:
    """Group the processes on each GPU by their rank and their job's labels."""
    owners = (
        {job.id: labels for labels, jobs in _jobs(snapshot).items() for job in jobs} if snapshot.gpus else {}
    )
    pids = {pid for gpu in snapshot.gpus for pid in gpu.pids}
    processes = {process.pid: process for process in snapshot.processes if process.pid in pids}
    groups: dict[tuple[str, ...], list[ProcessOnGpu]] = {}
    for gpu in snapshot.gpus:
        for use in gpu.processes or ():
            if process := processes.get(use.pid or 0):
                rank = "" if process.rank is None else str(process.rank)
                groups.setdefault((gpu.label, rank, *owners.get(process.job, _OTHER)), []).append(use)
    return groups


def _jobs(snapshot: Snapshot) -> dict[tuple[str, ...], list[Job]]:
    """Group jobs by their labels. Beyond the most urgent and the largest, all go into one group."""
    groups: dict[tuple[str, ...], list[Job]] = {}
    for job in sorted(
        snapshot.jobs, key=lambda job: (job.oom_seconds is None, -job.memory - (job.gpu_memory or 0))
    ):
        name = "" if job.kind == "orphans" else printable(job.name[:MAX_NAME])
        labels = (_job_id(job), job.kind, name, printable(job.user), *_owner(job))
        has_own_series = labels in groups or (
            len(groups) < MAX_JOBS and not _is_transient(job, snapshot.clock)
        )
        groups.setdefault(labels if has_own_series else _OTHER, []).append(job)
    return groups


def _is_transient(job: Job, clock: float) -> bool:
    """Whether a job is small and young, like a `grep`, so that it should not start a series."""
    is_small = job.memory < TRANSIENT_SIZE and not job.gpu_memory and job.oom_seconds is None
    return job.kind == "tree" and is_small and clock - job.start_time < TRANSIENT_SECONDS


def _job_id(job: Job) -> str:
    # The `user` label tells two users' units apart.
    return job.id.partition(":")[0] if job.kind in _NAMED_FOR_A_PID else printable(without_manager(job.id))


def _owner(job: Job) -> OwnerLabels:
    if job.kind == "slurm":
        return OwnerLabels(slurm_job_id=printable(job.id.partition(":")[2]))
    if job.namespace:
        return OwnerLabels(namespace=printable(job.namespace), pod=printable(job.name))
    return OwnerLabels()


def _limits(snapshot: Snapshot, counts: bool) -> dict[tuple[str, ...], Limit]:
    """The limits by their labels. Each process has its own rlimits, so only the worst is given."""

    def urgency(limit: Limit) -> tuple[bool, float, float]:
        seconds = limit.forecast.seconds if limit.forecast else math.inf
        return limit.kind not in ("host", "shm", "gpu"), seconds, -(limit.used or 0) / (limit.limit or 1)

    owners = {job.id: (_job_id(job), printable(job.user), *_owner(job)) for job in snapshot.jobs}
    nobody = ("", "", *OwnerLabels())
    limits: dict[tuple[str, ...], Limit] = {}
    for limit in sorted(snapshot.limits, key=urgency):
        if len(limits) < MAX_LIMITS and limit.is_count == counts:
            has_pid = limit.kind in ("rlimit", "files", "shm")
            name = printable(limit.name.partition(" of ")[0] if has_pid else limit.name)
            name = "private /dev/shm" if limit.kind == "shm" and name != limit.name else name
            # A GPU passes from job to job, and a new label would break its series each time.
            owner = nobody if limit.kind in ("gpu", "rlimit") else owners.get(limit.job or "", nobody)
            limits.setdefault((limit.kind, name, *owner), limit)
    return limits


def _families(
    labels: Sequence[str],
    subjects: Mapping[tuple[str, ...], T],
    table: Mapping[str, tuple[str, Callable[[T], float | None]]],
) -> Iterator[GaugeMetricFamily]:
    for name, (meaning, read) in table.items():
        yield _gauge(name, meaning, labels, {key: read(subject) for key, subject in subjects.items()})


def _gauge(
    name: str, meaning: str, labels: Sequence[str], values: Mapping[KeyT, float | None]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"jobtop_{name}", meaning, labels=labels)
    for key, value in values.items():
        if value is not None:  # unknown is absent, and never 0
            # With `honor_labels`, an empty `pod` would erase the one that Prometheus gives the target.
            own = zip(labels, key, strict=True)
            family.add_sample(family.name, {k: v for k, v in own if v or k not in OwnerLabels._fields}, value)
    return family
