"""A summary of one host for the overview, and the totals of Slurm jobs over hosts."""

from collections.abc import Mapping

from msgspec import Struct

from jobtop.snapshot import Forecast, Job, Snapshot, held_by, is_upper_bound, sum_if_all_known

MAX_FINDINGS, MAX_JOBS = 4, 8  # a summary must stay small on any host; opening it shows the rest
MAX_TEXT = 240


class JobOnHost(Struct, frozen=True, omit_defaults=True):
    """A Slurm job's part on one host."""

    id: str
    name: str
    processes: int
    memory: int
    upper_bound: bool = False  # `memory` counts some shared pages twice
    limit: int | None = None
    gpu_memory: int | None = None
    oom_seconds: float | None = None


class Summary(Struct, frozen=True, omit_defaults=True):
    processes: int = 0
    cpu_percent: float | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    gpus: int = 0
    gpu_used: int | None = None  # summed over GPUs, if each is known
    gpu_total: int | None = None
    gpu_utilization: float | None = None
    oom: Forecast | None = None  # the soonest
    oom_limit: str = ""
    finding_count: int = 0
    findings: tuple[tuple[str, str], ...] = ()  # the kind and the summary of the most urgent
    ending: str = ""  # how the attached process ended
    shares: tuple[JobOnHost, ...] = ()  # its Slurm jobs
    read_only: bool = False

    def job_on_host(self, job: str | None) -> JobOnHost | None:
        return next((part for part in self.shares if _is_part(part.id, job)), None)


class Total(Struct, frozen=True):
    whole: JobOnHost
    hosts: int
    largest: tuple[int, str]  # the most memory on one host, and that host
    soonest: str | None  # the host of `whole.oom_seconds`


def summarise(snapshot: Snapshot, job: str | None = None) -> Summary:
    """Summarise a snapshot. `job` is always among the jobs listed, if it runs on this host."""
    gpus, node = snapshot.gpus, snapshot.node
    forecasts = [
        (limit.forecast, limit) for limit in snapshot.limits if limit.forecast and not limit.is_count
    ]
    oom, limit = min(forecasts, key=lambda pair: pair[0].seconds, default=(None, None))
    slurm = [each for each in snapshot.jobs if each.kind == "slurm"]
    slurm.sort(key=lambda each: (not _is_part(each.id, job), each.oom_seconds is None, -each.memory))
    busy = sum_if_all_known(gpu.utilization for gpu in gpus)
    return Summary(
        processes=len(snapshot.processes),
        cpu_percent=node.cpu_percent,
        memory_used=node.memory_used,
        memory_total=node.memory_total,
        gpus=len(gpus),
        gpu_used=sum_if_all_known(gpu.used for gpu in gpus),
        gpu_total=sum_if_all_known(gpu.total for gpu in gpus),
        gpu_utilization=None if busy is None else busy / len(gpus),
        oom=oom,
        oom_limit="" if limit is None else "cgroup" if limit.kind == "cgroup" else limit.name,
        finding_count=len(snapshot.findings),
        findings=tuple((it.kind, it.summary[:MAX_TEXT]) for it in snapshot.findings[:MAX_FINDINGS]),
        ending=snapshot.ending.summary[:MAX_TEXT] if snapshot.ending else "",
        shares=tuple(map(_job_on_host, slurm[:MAX_JOBS])),
        read_only=snapshot.read_only,
    )


def totals(summaries: Mapping[str, Summary], job: str | None = None) -> list[Total]:
    """The total of `job`, or without it of each job that is on several hosts, the most urgent first."""
    by_job: dict[str, dict[str, JobOnHost]] = {}
    for host, summary in summaries.items():
        for part in summary.shares:
            by_job.setdefault(part.id, {})[host] = part
    found = [
        _total(parts) for name, parts in by_job.items() if (_is_part(name, job) if job else len(parts) > 1)
    ]
    return sorted(found, key=lambda total: (total.soonest is None, -total.hosts, total.whole.id))


def _is_part(name: str, job: str | None) -> bool:
    """Whether it is that job, or a part of it if that is a heterogeneous one."""
    return job in {name, name.partition("+")[0]}


def _job_on_host(job: Job) -> JobOnHost:
    return JobOnHost(
        job.id,
        job.name[:MAX_TEXT],
        len(job.pids),
        held_by(job),
        upper_bound=is_upper_bound(job),
        limit=job.limit,
        gpu_memory=job.gpu_memory,
        oom_seconds=job.oom_seconds,
    )


def _total(by_host: Mapping[str, JobOnHost]) -> Total:
    parts = list(by_host.values())
    forecasts = [(part.oom_seconds, host) for host, part in by_host.items() if part.oom_seconds is not None]
    seconds, soonest = min(forecasts, default=(None, None))
    whole = JobOnHost(
        parts[0].id,
        parts[0].name,
        sum(part.processes for part in parts),
        sum(part.memory for part in parts),
        upper_bound=any(part.upper_bound for part in parts),
        limit=sum_if_all_known(part.limit for part in parts),
        gpu_memory=sum_if_all_known(part.gpu_memory for part in parts),
        oom_seconds=seconds,
    )
    return Total(whole, len(parts), max((part.memory, host) for host, part in by_host.items()), soonest)
