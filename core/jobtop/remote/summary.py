"""The little that the overview needs of a host, and a Slurm job's total over hosts."""

from collections.abc import Mapping

from msgspec import Struct

from jobtop.snapshot import Forecast, Job, Snapshot, is_upper_bound, sum_if_all_known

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
    gpu_used: int | None = None  # of all GPUs together, if each is known
    gpu_total: int | None = None
    gpu_utilization: float | None = None
    oom: Forecast | None = None  # the soonest
    oom_limit: str = ""
    finding_count: int = 0
    findings: tuple[tuple[str, str], ...] = ()  # the kind and the summary of the most urgent
    ending: str = ""  # of the attached process
    shares: tuple[JobOnHost, ...] = ()
    read_only: bool = False

    def job_on_host(self, job: str | None) -> JobOnHost | None:
        return next((share for share in self.shares if share.id == job), None)


class Total(Struct, frozen=True):
    whole: JobOnHost
    hosts: int
    largest: tuple[int, str]  # the most memory on one host, and that host
    soonest: str | None  # the host of `whole.oom_seconds`


def summarise(snapshot: Snapshot, job: str | None = None) -> Summary:
    """`job` is always among the shares, if it is there."""
    gpus, node = snapshot.gpus, snapshot.node
    doomed = [(limit.forecast, limit) for limit in snapshot.limits if limit.forecast]
    oom, limit = min(doomed, key=lambda pair: pair[0].seconds, default=(None, None))
    slurm = [each for each in snapshot.jobs if each.kind == "slurm"]
    slurm.sort(key=lambda each: (each.id != job, each.oom_seconds is None, -each.memory))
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
        shares=tuple(map(_share, slurm[:MAX_JOBS])),
        read_only=snapshot.read_only,
    )


def totals(summaries: Mapping[str, Summary], job: str | None = None) -> list[Total]:
    """Of this job; without one, of each that is on several hosts, the most urgent first."""
    by_job: dict[str, dict[str, JobOnHost]] = {}
    for host, summary in summaries.items():
        for share in summary.shares:
            by_job.setdefault(share.id, {})[host] = share
    found = [_total(shares) for name, shares in by_job.items() if (name == job if job else len(shares) > 1)]
    return sorted(found, key=lambda total: (total.soonest is None, -total.hosts, total.whole.id))


def _share(job: Job) -> JobOnHost:
    return JobOnHost(
        job.id,
        job.name[:MAX_TEXT],
        len(job.pids),
        job.memory,
        upper_bound=is_upper_bound(job),
        limit=job.limit,
        gpu_memory=job.gpu_memory,
        oom_seconds=job.oom_seconds,
    )


def _total(by_host: Mapping[str, JobOnHost]) -> Total:
    shares = list(by_host.values())
    doomed = [(share.oom_seconds, host) for host, share in by_host.items() if share.oom_seconds is not None]
    seconds, soonest = min(doomed, default=(None, None))
    whole = JobOnHost(
        shares[0].id,
        shares[0].name,
        sum(share.processes for share in shares),
        sum(share.memory for share in shares),
        upper_bound=any(share.upper_bound for share in shares),
        limit=sum_if_all_known(share.limit for share in shares),
        gpu_memory=sum_if_all_known(share.gpu_memory for share in shares),
        oom_seconds=seconds,
    )
    return Total(whole, len(shares), max((share.memory, host) for host, share in by_host.items()), soonest)
