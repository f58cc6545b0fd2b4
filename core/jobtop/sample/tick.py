"""The readings of the whole machine at one tick, which `Sample` gathers."""

from typing import Literal

from msgspec import Struct

from jobtop.sample.gpu import GpuReading
from jobtop.sample.probes import Traces
from jobtop.sample.process import ProcessId, ProcessSample

Verdict = Literal["stale", "blocked", "live", "unknown", "finished", "unreadable"]


class HostSample(Struct, frozen=True, omit_defaults=True):
    """The figures of the whole machine."""

    name: str
    cpus: int
    cpu_busy: float | None = None  # seconds since boot, summed over CPUs
    cpu_total: float | None = None
    memory_total: int | None = None
    memory_available: int | None = None
    heap: int | None = None
    shared: int | None = None
    cache: int | None = None
    swap_total: int = 0
    swap_free: int = 0
    shm_used: int | None = None
    shm_total: int | None = None
    stalled_percent: float | None = None  # of the last 10 s, in which all work waited for memory
    oom_kills: int | None = None
    lazy: int = 0  # given up with MADV_FREE, and so in neither `heap` nor `cache`
    refaulted: int | None = None  # bytes that were evicted and then read back, since boot
    major_faults: int | None = None


class CgroupSample(Struct, frozen=True, omit_defaults=True):
    """The memory figures of one cgroup."""

    path: str
    limit: int | None = None
    high: int | None = None  # where the kernel throttles
    held: int | None = None  # what cannot be reclaimed without swap
    heap: int | None = None
    shared: int | None = None
    cache: int | None = None
    swap: int = 0
    swap_limit: int | None = None  # None if only the host's swap bounds it
    throttles: int | None = None
    stalled_percent: float | None = None
    oom_kills: int | None = None  # v2 includes the cgroups below it, and v1 does not
    lazy: int = 0  # given up with MADV_FREE, and so in none of the figures above
    combined_limit: int | None = None  # v1's memsw, on memory and swap together
    refaulted: int | None = None  # bytes that were evicted and then read back, here and in the cgroups below
    major_faults: int | None = None


class OomKill(Struct, frozen=True, omit_defaults=True):
    """An OOM kill in the kernel's log."""

    clock: float
    pid: int | None  # None if jobtop is in another pid namespace than the log
    name: str  # empty if the victim may be outside the attached tree
    uid: int | None = None
    held: int | None = None
    cgroup: str | None = None  # the victim's
    limit_cgroup: str | None = None  # None if the host ran out
    foreign: bool = False  # a neighbour in the attached tree's cgroup, kept only to explain its counter
    user: str | None = None


class Peak(Struct, frozen=True):
    """The most memory that the attached tree has held so far, by the peaks that the kernel keeps."""

    least: int  # it reached this
    most: int  # if the peaks of its processes came at the same moment


class Exit(Struct, frozen=True, omit_defaults=True):
    """The end of the attached process."""

    process: ProcessId
    wait_status: int | None = None


class MetadataFile(Struct, frozen=True, omit_defaults=True):
    """A file in which another tool says that a job is running, and jobtop's verdict on it."""

    path: str
    format: str
    verdict: Verdict
    evidence: tuple[str, ...]
    owners: tuple[ProcessId, ...] = ()  # the processes here that run its job, or that jobtop saw die
    unread: bool = False  # a file or a folder that was denied, missing or too slow, and may hide a stale job


class Sample(Struct, frozen=True, omit_defaults=True):
    """All the readings of one tick.

    `changed` and `ended` are relative to the sample before; the first has every process in `changed`. A
    reused pid is in both, and `ended` applies first.
    """

    time: float  # the wall clock, which can jump
    clock: float  # never jumps, counts suspend, and is on the scale of start times
    host: HostSample
    changed: tuple[ProcessSample, ...] = ()
    ended: tuple[int, ...] = ()
    cgroups: tuple[CgroupSample, ...] = ()
    own_pid: int | None = None  # jobtop's
    own_cgroup: str | None = None  # jobtop's
    outside_cgroups: frozenset[str] = frozenset()  # hold processes left out, besides jobtop and its ancestors
    attached: ProcessId | None = None
    contained: bool = False  # jobtop is in a pid namespace below the host's
    complete: bool = False  # no process of the machine is out of sight
    gpus: GpuReading = GpuReading()
    oom_kills: tuple[OomKill, ...] = ()  # new since the sample before
    log_closed: bool = False  # the kernel's log cannot be read, so `oom_kills` stays empty
    exit: Exit | None = None
    peak: Peak | None = None
    traces: Traces = Traces()
    metadata: tuple[MetadataFile, ...] = ()
