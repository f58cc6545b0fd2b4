"""What each job and user uses, against what it was given. These structs are also the JSON."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from jobtop.snapshot import sum_if_all_known, sum_of_known

# A cgroup's figures cover a job's whole life. Its processes' leave out most that have ended.
Source = Literal["cgroup", "processes"]


class JobUsage(Struct, frozen=True):
    id: str
    name: str
    user: str
    host: str
    seconds: float  # its age
    cpus: float | None  # given
    cpus_used: float | None  # the mean over its life
    cpu_source: Source
    memory_limit: int | None
    memory_peak: int  # a cgroup's includes file cache
    peak_source: Source
    memory: int  # what cannot be reclaimed now
    gpus: int | None  # given
    gpu_percent: float | None  # the mean over all of them, while jobtop sampled
    waste: float = 0.0  # the shares of the node's CPUs, memory and GPUs that it leaves unused, added up

    @property
    def unused_cpus(self) -> float | None:
        return None if self.cpus is None or self.cpus_used is None else max(0.0, self.cpus - self.cpus_used)

    @property
    def unused_memory(self) -> int | None:
        return None if self.memory_limit is None else max(0, self.memory_limit - self.memory_peak)

    @property
    def unused_gpus(self) -> float | None:
        return (
            None
            if self.gpus is None or self.gpu_percent is None
            else self.gpus * (1 - self.gpu_percent / 100)
        )


class UserUsage(Struct, frozen=True):
    """The sums over one user's jobs."""

    user: str
    jobs: int
    cpus: float | None
    cpus_used: float | None
    memory_limit: int | None
    memory_peak: int
    memory: int
    gpus: int | None
    gpu_percent: float | None
    waste: float


class NodeUsage(Struct, frozen=True):
    jobs: tuple[JobUsage, ...]
    gpu_seconds: float = 0.0  # how long GPUs were sampled
    missing: str = ""  # why there is no job, if one was named


def by_user(jobs: Iterable[JobUsage]) -> list[UserUsage]:
    """Each user's totals, the most waste first."""
    users: dict[str, list[JobUsage]] = {}
    for job in jobs:
        users.setdefault(job.user, []).append(job)
    return sorted((_total(user, own) for user, own in users.items()), key=lambda user: -user.waste)


def _total(user: str, jobs: list[JobUsage]) -> UserUsage:
    gpus = sum_of_known(job.gpus for job in jobs)
    busy = sum_if_all_known(
        None if job.gpu_percent is None else job.gpu_percent * job.gpus for job in jobs if job.gpus
    )
    cpus, used = sum_of_known(job.cpus for job in jobs), sum_of_known(job.cpus_used for job in jobs)
    return UserUsage(
        user=user,
        jobs=len(jobs),
        cpus=cpus and round(cpus, 3),
        cpus_used=used and round(used, 3),
        memory_limit=sum_of_known(job.memory_limit for job in jobs),
        memory_peak=sum(job.memory_peak for job in jobs),
        memory=sum(job.memory for job in jobs),
        gpus=gpus,
        gpu_percent=round(busy / gpus, 1) if gpus and busy is not None else None,
        waste=round(sum(job.waste for job in jobs), 4),
    )
