"""The readings of the slow probes, which `Traces` gathers."""

from typing import NamedTuple

from msgspec import Struct

from jobtop.sample.gpu import CudaAllocator, GpuNeighbour, PythonExit
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import ProcessStacks
from jobtop.sample.waits import LockWait, LostTies, OrphanEvidence, RestingThread, Wait

MIN_COUNT_LIMIT = 16  # a lower limit on files or tasks is a sandbox's, and is meant to be reached
HIGH_COUNT = 0.25  # the share of its limit from which a steady count is worth listing


class ShmFile(Struct, frozen=True, omit_defaults=True):
    """A large file in /dev/shm, or the largest of several small ones that are alike, with their totals."""

    path: str
    size: int
    uid: int
    modified: float
    held: bool | None  # open or mapped in a visible process; None if that cannot be told
    accessed: float | None = None  # under relatime, the first read since it was written, or in a day
    changed: float | None = None  # ctime, which a copy cannot carry over as it can `modified`
    opened: bool = False  # jobtop saw it opened lately
    named: bool = False  # a process has it or its folder in its command line, its environment or its cwd
    count: int = 1  # the files that it stands for


class ShmSegment(Struct, frozen=True, omit_defaults=True):
    """A System V segment that nobody has attached, and whose creator and last user have ended."""

    id: int
    size: int  # in RAM or swap
    uid: int
    used: float  # when it was last attached, detached or changed, by the wall clock
    creator: int  # a pid
    key: int = 0  # by which a later process can find it; 0 if it is private


class ShmMount(Struct, frozen=True, gc=False):
    """A /dev/shm other than jobtop's own, such as a container's."""

    device: int
    used: int
    total: int


class Count(Struct, frozen=True, gc=False, omit_defaults=True):
    """Descriptors or tasks against a limit: those of a process, or else of a cgroup, or else of a user."""

    used: int
    limit: int
    process: ProcessId | None = None  # under RLIMIT_NOFILE
    cgroup: str | None = None  # under pids.max
    uid: int | None = None  # under RLIMIT_NPROC
    hard_limit: int | None = None
    refused: int | None = None  # the forks and threads that pids.max has refused
    newest: tuple[tuple[str, int], ...] = ()  # what the highest descriptors are, the commonest first

    @property
    def is_full(self) -> bool:
        """Whether it is at its limit. One that fails there gives back the few that it had just taken."""
        return self.limit >= MIN_COUNT_LIMIT and self.used >= self.limit - max(1, self.limit // 200)


class SlurmJob(Struct, frozen=True, omit_defaults=True):
    """The state of a job, as squeue gives it."""

    ended: bool
    end_time: float | None = None  # when its time runs out, by the wall clock
    shown_id: str | None = None  # such as 48213_7 or 48213+1
    user: str | None = None


class Container(Struct, frozen=True, omit_defaults=True):
    """The name of a container or a pod, as its runtime gives it."""

    name: str
    namespace: str | None = None  # a pod's


class GcCheck(NamedTuple):
    """Whether a request to collect in a process would be taken or refused."""

    process: ProcessId
    works: bool


class Traces(Struct, frozen=True, omit_defaults=True):
    """The readings of the slow probes. They are taken seldom, and each is None until its first.

    Recordings store it under this name.
    """

    gpu_holders: tuple[ProcessId, ...] | None = None  # have /dev/nvidia* open
    unpiped: tuple[ProcessId, ...] | None = None  # multiprocessing's helpers with no pipe to their parent
    shm_files: tuple[ShmFile, ...] | None = None
    slurm_jobs: dict[str, SlurmJob] | None = None  # by job number
    resting: tuple[RestingThread, ...] | None = None  # read once, at the start
    waits: tuple[Wait, ...] | None = None  # of processes that worked and are quiet, and of their relatives
    parent_waits: tuple[Wait, ...] | None = None  # of the parents of zombies
    unconnected: tuple[ProcessId, ...] | None = None  # launchers with no child and no TCP connection
    orphan_evidence: tuple[OrphanEvidence, ...] | None = None  # of the processes that the analysis named
    shm_segments: tuple[ShmSegment, ...] | None = None
    lock_waits: tuple[LockWait, ...] | None = None
    lost_ties: tuple[LostTies, ...] | None = None  # of the processes that may have been adopted
    compute_node: bool | None = None  # Slurm runs jobs on this machine
    stacks: tuple[ProcessStacks, ...] | None = None  # of the jobs that may hang, with few of their frames
    shm_mounts: tuple[ShmMount, ...] | None = None  # the fullest
    counts: tuple[Count, ...] | None = None  # those that are high or rising
    containers: dict[str, Container] | None = None  # by job id
    gc_checks: tuple[GcCheck, ...] | None = None  # of those that near a limit, or whose details are open
    cuda_allocators: tuple[CudaAllocator, ...] | None = None
    gpu_neighbours: tuple[GpuNeighbour, ...] | None = None
    python_exits: tuple[PythonExit, ...] | None = None  # the latest
