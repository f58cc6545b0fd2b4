"""One process, as /proc shows it."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from msgspec import Struct

State = Literal["running", "sleeping", "disk-wait", "stopped", "zombie", "idle"]


class ProcessId(NamedTuple):
    """The identity of a process. A pid is reused; a pid with its start time is not."""

    pid: int
    start_time: float


class Launch(Struct, frozen=True, gc=False, omit_defaults=True):
    """How a process was started. It changes on exec and seldom otherwise."""

    command: tuple[str, ...] = ()  # secrets masked
    executable: str | None = None
    tags: dict[str, str] | None = None  # the few environment variables that name a job
    cgroup: str | None = None  # in the memory hierarchy
    owner_cgroup: str | None = None  # the deepest in any hierarchy, which names a pod, job or service
    address_limit: int | None = None  # RLIMIT_AS
    oom_adjust: int = 0
    own_heap_limit: bool | None = None  # whether Julia or a JVM was told how large its heap may grow
    heap_size: int | None = None  # that size, if it was told in bytes
    sees_parent_limits: bool | None = None  # whether a JVM finds the limit of a parent cgroup on v2
    uses_mpi: bool | None = None  # of a rank of mpirun, which can start any program
    cwd: str | None = None  # its working folder
    shm_device: int | None = None  # of its /dev/shm, if that is not jobtop's
    pids_cgroup: str | None = None  # in the hierarchy that has pids.max
    task_limit: int | None = None  # RLIMIT_NPROC, unless it is root's


class Overlap(Struct, frozen=True, gc=False, array_like=True):
    """How much of a process's RSS is other processes' share of pages that it maps too (RSS - PSS)."""

    total: int
    held: int  # the part that is heap or shared memory


class ProcessSample(Struct, frozen=True, gc=False, omit_defaults=True):
    """One process, as /proc shows it."""

    pid: int
    start_time: float
    ppid: int
    name: str
    state: State
    uid: int = 0
    user: str = ""
    session: int = 0
    group: int = 0
    terminal: int = 0  # 0 without a controlling terminal
    kernel: bool = False
    forked: bool = False  # never called exec
    background: bool = False  # ignores SIGINT and SIGQUIT, as what a script starts with `&` does
    stack: int = 0  # where its stack starts: the same across fork, and 0 where access is denied
    threads: int = 1
    cpu_seconds: float = 0.0
    faults: int = 0
    major_faults: int = 0
    rss: int = 0
    cache: int = 0  # the part of RSS that files back, which the kernel can reclaim
    shared: int = 0  # the part of RSS that is shared memory
    lazy: int = 0  # the part of RSS that it has given up with MADV_FREE
    swap: int = 0
    virtual: int = 0
    rss_limit: int | None = None  # the kernel ignores it, but Slurm states an allocation there
    overlap: Overlap | None = None
    read_bytes: int | None = None  # through any descriptor: files, pipes and sockets
    written_bytes: int | None = None
    read_rate: int | None = None  # bytes a second, between the last two readings of those counters
    write_rate: int | None = None
    wait_status: int | None = None  # of a zombie, where it can be trusted
    launch: Launch = Launch()

    @property
    def id(self) -> ProcessId:
        return ProcessId(self.pid, self.start_time)

    @property
    def pss(self) -> int | None:
        """The PSS as last read, plus what RSS has gained since; None if it was never read."""
        return None if self.overlap is None else max(0, self.rss - self.overlap.total)

    @property
    def held(self) -> int:
        """The process's share of the memory that cannot be reclaimed, swap included.

        Without PSS it is an upper bound.
        """
        others = self.overlap.held if self.overlap else 0
        return max(0, self.rss - self.cache - self.lazy - others) + self.swap


def footprint(processes: Collection[ProcessSample]) -> int:
    """The memory of some processes that cannot be reclaimed, with a page that they share counted once.

    It is an upper bound if none of them has a PSS.
    """
    if not any(process.overlap for process in processes):
        return sum([process.held for process in processes])
    # Until its PSS is read, a fresh fork would count all of its parent's pages a second time.
    return sum([process.held for process in processes if process.overlap or not process.forked])
