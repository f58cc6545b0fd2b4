"""A sample with its jobs, limits, forecasts and findings. These structs are also the JSON.

Sizes are bytes, times are seconds, growth is bytes a second, and unknown is None.
"""

from collections.abc import Iterable
from typing import Literal, TypeVar

from msgspec import Struct

from jobtop.sample.gpu import GpuDetails, GpuNeighbour, GpuRole, Throttle, Xid
from jobtop.sample.process import ProcessId, State
from jobtop.sample.tick import MetadataFile

NumberT = TypeVar("NumberT", int, float)

LimitKind = Literal["host", "cgroup", "slurm", "rlimit", "shm", "gpu", "manual", "files", "tasks"]
TIME_LIMIT = "time"  # stands for a job's time limit in `Job.first_limit`
JobKind = Literal[
    "slurm",
    "pbs",
    "lsf",
    "pod",
    "container",
    "clearml",
    "launch",
    "run",
    "service",
    "tree",
    "orphans",
    "system",
]
BATCH_KINDS = frozenset({"slurm", "pbs", "lsf"})
FindingKind = Literal[
    "zombies",
    "orphans",
    "oom-soon",
    "oom-killed",
    "limit-soon",
    "thrashing",
    "stuck",
    "idle-gpu",
    "shm-leftovers",
    "limit-unseen",
    "stale-metadata",
    "gpu-unavailable",
    "gpu-fault",
    "unallocated",
]


class Forecast(Struct, frozen=True):
    """Time until a limit is reached. `latest` is None if it may never be."""

    seconds: float
    earliest: float
    latest: float | None


class Process(Struct, frozen=True, gc=False):
    """A process (not a kernel thread). Unless it changes, it is the same object in the next snapshot."""

    pid: int
    start_time: float
    ppid: int
    name: str
    command: tuple[str, ...]
    user: str
    state: State
    cpu_percent: float | None
    rss: int
    pss: int | None
    gpu_memory: int | None
    job: str
    oom_seconds: float | None = None
    oom_limit: str | None = None  # the name of the limit that `oom_seconds` counts down to
    growth: float | None = None  # the growth of unreclaimable memory, while it keeps rising
    gpu_role: GpuRole | None = None
    rank: int | None = None  # its global rank in a distributed launch, or that of the rank that started it
    read_rate: int | None = None  # bytes a second, from files, pipes and sockets
    write_rate: int | None = None
    can_collect: bool = True  # false where `gc` is known not to work
    gpus: tuple[int, ...] | None = None  # the indexes of those that it uses
    gpu_percent: int | None = None  # the share of time in which its kernels ran, summed over those GPUs
    held: int | None = None  # its share of the memory that cannot be reclaimed, which limits count
    gpu_allocated: int | None = None  # to PyTorch's tensors, where the CUDA hook tells
    gpu_reserved: int | None = None  # those and PyTorch's cache

    @property
    def id(self) -> ProcessId:
        return ProcessId(self.pid, self.start_time)


class Job(Struct, frozen=True):
    id: str
    name: str
    kind: JobKind
    user: str
    start_time: float
    pids: tuple[int, ...]
    memory: int
    memory_source: Literal["cgroup", "pss", "rss"]  # "rss" counts some shared pages twice: an upper bound
    limit: int | None = None  # the lowest memory limit that applies to all of this job and to no other
    cpu_percent: float | None = None
    gpu_memory: int | None = None
    oom_seconds: float | None = None
    growth: float | None = None
    folder: str | None = None  # where the process that it is named after runs
    aliases: tuple[str, ...] = ()  # its other ids, such as the job number of a task of an array
    given_gpus: tuple[str, ...] | None = None  # the indexes on this node that its scheduler gave it
    end_time: float | None = None  # when Slurm's time limit ends it, on the scale of the snapshot's `time`
    first_limit: str | None = None  # the name of the limit that it will reach first, or "time"
    namespace: str | None = None  # of a pod whose `name` is the one that Kubernetes gave it
    read_rate: int | None = None
    write_rate: int | None = None
    id_suspected: bool = False  # squeue has not confirmed that it is this task of an array
    held: int | None = None  # what counts against `limit`, or else what its processes or its cgroup hold
    limit_counts_rss: bool = False  # `held` is summed RSS, as it is for Slurm without cgroups

    gpus: tuple[int, ...] | None = None  # the indexes of those that its processes use
    gpu_percent: int | None = None  # summed over its processes


class Limit(Struct, frozen=True):
    kind: LimitKind
    name: str  # unique within a snapshot
    used: int | None  # the memory that cannot be reclaimed
    limit: int  # includes the swap that may be used
    forecast: Forecast | None = None
    growth: float | None = None
    job: str | None = None  # the job's id, if the limit applies to one job alone
    growing: tuple[int, ...] = ()  # the pids that drive it, fastest first
    victim: int | None = None  # the pid that the kernel would kill now, given with a forecast
    heap: int | None = None
    shared: int | None = None
    cache: int | None = None
    swap: int = 0  # the part of `limit` that is swap
    shared_growth: float | None = None  # the part of `growth` that is shared memory, such as tmpfs files
    high: int | None = None  # memory.high. It never kills, so a cgroup that has only that gets no forecast
    throttled: bool = False  # held back at `high`
    oom_kills: int | None = None  # since the cgroup was made, or the host booted
    stalled_percent: float | None = None
    repeated_in: tuple[str, ...] = ()  # the cgroups below whose own limits it stands for
    holder: int | None = None  # of a count: the pid whose limit it is, or that has most of the tasks
    piling_up: str | None = None  # of a count: what it is made of, such as "sockets"
    refused: int | None = None  # the forks and threads that pids.max has refused while jobtop watched
    hard_limit: int | None = None  # of open files: how far the process may raise its own limit
    cuda_growth: Literal["tensors", "fragmentation"] | None = None  # of a GPU: what grows inside PyTorch

    @property
    def is_count(self) -> bool:
        """Whether `used`, `limit` and `growth` count descriptors or tasks, and are not bytes."""
        return self.kind in {"files", "tasks"}


class ProcessOnGpu(Struct, frozen=True, gc=False):
    """One process's use of one GPU."""

    pid: int | None  # None if it is not among the snapshot's processes
    memory: int | None
    percent: int | None  # of the GPU's time
    role: GpuRole = "compute"


class Gpu(Struct, frozen=True):
    """One GPU, or one MIG instance of it."""

    index: int
    name: str
    used: int | None
    total: int | None
    uuid: str = ""
    instance: int | None = None
    utilization: int | None = None
    temperature: int | None = None
    power: int | None = None
    unified: bool = False
    pids: tuple[int, ...] = ()
    unattributed: int = 0  # held by processes that jobtop cannot identify
    idle_seconds: float | None = None  # how long jobtop has seen it hold a job's memory unused
    fault: str | None = None
    # These are as in GpuSample. Those of a MIG instance, but for its processes and Xids, are the whole GPU's.
    processes: tuple[ProcessOnGpu, ...] | None = None
    power_limit: int | None = None
    memory_utilization: int | None = None
    sm_clock: int | None = None
    max_sm_clock: int | None = None
    throttled: tuple[Throttle, ...] | None = None
    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None
    xids: tuple[Xid, ...] | None = None
    lost: bool = False
    details: GpuDetails | None = None
    unknown: dict[str, str] = {}

    @property
    def label(self) -> str:
        """The name of this GPU and of its limit: `GPU0`, or `GPU0/2` for a MIG instance."""
        return f"GPU{self.index}" if self.instance is None else f"GPU{self.index}/{self.instance}"


class Finding(Struct, frozen=True):
    kind: FindingKind
    pids: tuple[int, ...]
    summary: str
    id: str  # the same for as long as the same thing is wrong
    evidence: tuple[str, ...] = ()
    remedy: str = ""
    action: Literal["kill", "gc", "reset"] | None = None  # the action that deals with it
    job: str | None = None
    memory: int | None = None  # what its processes or files hold
    gpu_memory: int | None = None
    subjects: tuple[str, ...] = ()  # if it gathers several wrong things, such as files: a name for each
    suspected: bool = False  # it is likely but not proven, so no rule acts on it
    user: str | None = None  # given where its processes, and perhaps its job, are gone
    job_aliases: tuple[str, ...] = ()  # likewise


class Node(Struct, frozen=True):
    cpus: int
    cpu_percent: float | None = None  # 100 is all CPUs together
    memory_used: int | None = None  # the memory that cannot be reclaimed
    memory_total: int | None = None
    swap_used: int = 0
    swap_total: int = 0


class GpuOom(Struct, frozen=True):
    """The want of GPU memory on which a job ended."""

    proven: bool  # by the job's uncaught exception
    gpu: str | None = None  # its label
    peak: int | None = None  # the most that was in use on it, in the samples of the last minute
    total: int | None = None
    own: int | None = None  # the job's part of that peak
    neighbours: tuple[GpuNeighbour, ...] = ()
    requested: int | None = None  # these three are from PyTorch's message
    allocated: int | None = None
    cached: int | None = None


class Ending(Struct, frozen=True):
    """How the attached process ended."""

    pid: int
    cause: Literal["exited", "oom-killed", "signalled", "unknown"]
    summary: str
    exit_code: int | None = None
    signal: int | None = None
    gpu_oom: GpuOom | None = None


class Snapshot(Struct, frozen=True, kw_only=True):
    schema: int = 1
    time: float
    clock: float  # like `time`, but it never jumps: ages and histories use it
    host: str
    read_only: bool = False
    node: Node
    processes: tuple[Process, ...] = ()
    jobs: tuple[Job, ...] = ()
    limits: tuple[Limit, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    findings: tuple[Finding, ...] = ()  # the most urgent first
    unchecked: tuple[FindingKind, ...] = ()  # rules that have too little history so far
    metadata: tuple[MetadataFile, ...] = ()
    ending: Ending | None = None


def held_by(subject: Process | Job) -> int:
    """The one measure of memory in rows, gauges, findings and reports. An older jobtop sends no `held`."""
    if subject.held is not None:
        return subject.held
    if isinstance(subject, Job):
        return subject.memory
    return subject.rss if subject.pss is None else subject.pss


def is_upper_bound(job: Job) -> bool:
    """Whether the job's `held` may count a shared page twice."""
    return (job.memory_source == "rss" or job.limit_counts_rss) and len(job.pids) > 1


def time_left(job: Job, snapshot: Snapshot) -> float | None:
    """The seconds until the job's time limit ends it, or None if it has none that jobtop knows."""
    return None if job.end_time is None else max(0.0, job.end_time - snapshot.time)


def sum_if_all_known(values: Iterable[NumberT | None]) -> NumberT | None:
    """The sum, or None if there are no values or any is unknown, since the rest would pass for the whole."""
    parts = list(values)
    return sum(filter(None, parts)) if parts and None not in parts else None


def sum_of_known(values: Iterable[NumberT | None]) -> NumberT | None:
    """The sum of the known values, or None if none is known. It suits rates, which a new process lacks."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def gpu_memory_of(processes: Iterable[Process]) -> int | None:
    """The GPU memory that these processes hold together, or None if that of a live one is unknown."""
    sizes = [p.gpu_memory for p in processes if p.gpu_memory != 0 and p.state != "zombie"]
    return sum_if_all_known(sizes) if sizes else 0


def gpu_use_of(processes: Iterable[Process]) -> tuple[tuple[int, ...] | None, int | None]:
    """The GPUs that these processes use, and their summed share of time; None if a part is unknown."""
    users = [p for p in processes if p.gpus != () and p.state != "zombie"]
    if any(process.gpus is None for process in users):
        return None, None
    indexes = tuple(sorted({index for process in users for index in process.gpus or ()}))
    return indexes, sum_if_all_known(process.gpu_percent for process in users) if users else 0
