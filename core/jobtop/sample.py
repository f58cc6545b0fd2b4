"""Raw readings of one machine at one moment. Sizes are bytes, times are seconds, unknown is None."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from msgspec import Struct

State = Literal["running", "sleeping", "disk-wait", "stopped", "zombie", "idle"]
PipeEnd = Literal["read", "write", "both", "broken"]  # a broken pipe can be written to, and has no reader
ThreadState = Literal["running", "stopped", "reading", "writing", "lock", "own-lock", "child", "other"]
ThreadWait = Literal[
    "running", "stopped", "disk", "timer", "signal", "child", "lock", "file-lock", "connection",
    "input", "read", "write", "poll", "unknown",
]  # fmt: skip
GpuRole = Literal["compute", "graphics", "mps"]
Throttle = Literal[
    "idle", "clock-setting", "power-cap", "sync-boost", "display", "board-limit", "reliability", "other",
    "thermal",  # the driver lowers the clocks, to stay under the highest working temperature
    "hardware",  # halved or worse: by heat, by the power brake, or for a moment as the clocks change
    "hardware-thermal", "power-brake",
]  # fmt: skip
PythonExitCause = Literal["oom", "caught-oom", "error"]  # a CUDA OOM, one just before, or another exception
Verdict = Literal["stale", "blocked", "live", "unknown", "finished", "unreadable"]
Awaited = Literal[
    "listener",  # a socket on which anyone may call
    "input",  # a terminal, a FIFO, inotify, or a pipe from a process that was not read
    "connection",  # a socket whose other end no process that was read holds
    "timer",
    "event-timer",  # an event loop's timeout, with nothing else to wake it
    "signal",
    "process",  # a child, or the other end of a pipe or a socket
    "file-lock",
    "lock",
    "timed-lock",
    "shared-lock",  # which another process can release
    "some-lock",  # the kernel does not say which of those three
    "itself",  # a pipe or an event loop that only its own threads can wake
    "other",
    "unknown",
]

MIN_COUNT_LIMIT = 16  # a lower limit on files or tasks is a sandbox's, and is meant to be reached
HIGH_COUNT = 0.25  # the share of its limit from which a steady count is worth listing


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


class GpuProcess(Struct, frozen=True, gc=False, omit_defaults=True):
    """One process's use of one GPU."""

    pid: int | None  # None if the driver's pid cannot be shown to be a process that jobtop sees
    memory: int | None
    role: GpuRole = "compute"
    utilization: int | None = None


class Xid(Struct, frozen=True, gc=False):
    """The latest time that the driver reported one kind of error on a GPU."""

    code: int  # 999 if the driver does not know it
    clock: float


class GpuDetails(Struct, frozen=True):
    """The figures of a whole GPU that are read only while they are shown. Traffic is in bytes a second."""

    driver: str | None = None
    cuda: str | None = None  # the newest version that the driver supports
    fan: int | None = None  # percent
    memory_clock: int | None = None  # MHz
    performance_state: int | None = None  # from 0, the fastest, to 15
    compute_mode: str | None = None
    persistent: bool | None = None
    encoder: int | None = None  # percent
    decoder: int | None = None
    pcie_generation: int | None = None
    pcie_width: int | None = None
    pcie_sent: int | None = None
    pcie_received: int | None = None
    nvlink_sent: int | None = None
    nvlink_received: int | None = None
    unknown: dict[str, str] = {}  # why a field here has no value


class GpuSample(Struct, frozen=True, omit_defaults=True):
    """One GPU, or one MIG instance of it."""

    index: int
    uuid: str
    name: str
    instance: int | None = None  # the MIG GPU instance
    minor: int | None = None  # the N of /dev/nvidiaN
    used: int | None = None  # all that cannot be allocated, the driver's reserve included
    total: int | None = None
    reserved: int | None = None
    utilization: int | None = None
    temperature: int | None = None
    power: int | None = None  # watts
    unified: bool = False  # it has no memory of its own, and draws on the host's
    processes: tuple[GpuProcess, ...] | None = None
    fault: str | None = None
    power_limit: int | None = None  # watts
    memory_utilization: int | None = None  # the share of time in which its memory was read or written
    sm_clock: int | None = None  # MHz
    max_sm_clock: int | None = None
    throttled: tuple[Throttle, ...] | None = None  # why the clocks are held down
    ecc_corrected: int | None = None  # errors since the driver was loaded
    ecc_uncorrected: int | None = None
    xids: tuple[Xid, ...] | None = None  # since jobtop started, the oldest first
    lost: bool = False  # it has fallen off the bus, or cannot be reached for another reason
    details: GpuDetails | None = None
    unknown: dict[str, str] = {}  # why a field here has no value


class GpuReading(Struct, frozen=True, omit_defaults=True):
    """The driver's answer about all GPUs."""

    gpus: tuple[GpuSample, ...] = ()
    fault: str | None = None  # of the whole driver; having no driver is not a fault
    pending: bool = False  # the driver has not answered yet, and is not yet late


class CudaAllocator(Struct, frozen=True, gc=False, array_like=True):
    """What PyTorch's allocator holds on one GPU, by the process's own account."""

    process: ProcessId
    gpu: str  # its UUID
    allocated: int  # to tensors
    reserved: int  # those and the cache, which is what the driver sees
    peak: int  # of `allocated`, since the job last reset it
    split: int  # the part of the cache that lies between tensors, and so cannot be given back


class GpuNeighbour(Struct, frozen=True, gc=False, omit_defaults=True):
    """A process outside the attached tree that holds GPU memory. Only the tree's own user's is named."""

    gpu: str  # its UUID
    memory: int
    pid: int | None = None
    name: str | None = None


class PythonExit(Struct, frozen=True, omit_defaults=True):
    """What a Python under `jobtop run` said as it exited."""

    pid: int
    clock: float
    cause: PythonExitCause
    used_cuda: bool = False
    gpu: str | None = None  # the UUID, without its prefix, of the one on which an allocation failed
    requested: int | None = None  # these three are from PyTorch's message
    allocated: int | None = None
    cached: int | None = None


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


class LockWait(Struct, frozen=True, omit_defaults=True):
    """A process that wants a file lock which a stopped process holds."""

    process: ProcessId
    holder: ProcessId
    path: str
    how: Literal["blocks", "reopens", "keeps-open"]  # the last two are ways of polling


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


class RestingThread(Struct, frozen=True, gc=False, array_like=True):
    """A sleeping thread, and when it last ran. It dates a stall that began before jobtop did."""

    process: ProcessId
    last_ran: float  # on the scale of `clock`
    cpu_seconds: float
    moved_bytes: int  # read and written


class Wait(Struct, frozen=True, gc=False, omit_defaults=True):
    """One thing that a thread is blocked on. One that polls has several."""

    process: ProcessId
    on: Awaited
    others: tuple[int, ...] = ()  # the pids that can end it; for a listener, those connected to the process
    leading: bool = True  # the main thread, the one that it joins, or the one that has used most CPU
    early: bool = False  # the thread was there while other threads did the process's work
    sole: bool = False  # it is the only thread besides the main one, which did that work


class OrphanEvidence(Struct, frozen=True, omit_defaults=True):
    """What a process that may be an orphan waits on, and the signs that it has done work."""

    process: ProcessId
    threads: frozenset[ThreadState] = frozenset()  # empty if they may not be read
    peers: frozenset[int] = frozenset()  # the pids at the other end of what its threads are blocked on
    last_ran: float | None = None  # on the scale of `clock`
    slept: float | None = None  # the time that its main thread spent asleep before it last ran
    wakes: float | None = None  # when its main thread's sleep ends, if that can be read
    wrote: bool = False  # through any descriptor
    writes_files: bool = False  # it has written to storage, or writes with a file of its own open
    writing: bool = False  # while jobtop read it
    listens: bool = False
    listens_to_job: bool = False  # on one of multiprocessing's own sockets, as a Manager does
    connected: bool = False  # to the network
    multiprocessing: bool = False  # it has the descriptors that this module gives to each of its children
    pipes: int = 0  # besides its standard streams
    semaphores: int = 0  # POSIX ones, on which multiprocessing builds its queues and locks
    # Those pipes in the order of their descriptors, if it is a child of multiprocessing that has semaphores.
    pipe_ends: tuple[PipeEnd, ...] = ()
    tcp_peers: frozenset[int] = frozenset()  # the pids at the other end of its connections
    awaits_signal: bool = False  # it has a timer, or catches SIGALRM, SIGUSR1, SIGUSR2 or SIGHUP
    # Who could wake it, if it waits only on pipes and shared locks: with no timeout, unless it polls a queue.
    wakers: frozenset[int] = frozenset()
    stored: int = 0  # the bytes that it has written to storage
    last_output: float | None = None  # when a file that it has open for writing last changed
    shares_port: bool = False  # it was spawned, and its TCP listener was handed to it or is one of several


class LostTies(Struct, frozen=True, omit_defaults=True):
    """The pipes, sockets and pids that tied a process to another, and now lead nowhere."""

    process: ProcessId
    streams: frozenset[int] = frozenset()  # the standard ones whose pipe or socket has no other end
    reads: bool = False  # it inherited another such pipe or socket to read from
    writes: bool = False  # or to write to
    connection: bool = False  # the other end has closed a connection within this machine
    port: int | None = None  # that other end's, if nothing listens on it now
    accepted: bool = False  # that connection came in on a port of its own
    input: int | None = None  # the inode of its standard input, if that has no other end
    owner: int | None = None  # a pid that its environment or arguments give as its parent's, and is gone
    nohup: bool = False  # it ignores SIGHUP
    multiprocessing: bool = False  # it has the descriptors that this module gives to each of its children


class Frame(Struct, frozen=True, gc=False, array_like=True):
    """One call in a Python stack."""

    file: str
    line: int
    function: str
    library: bool = False  # it is part of Python or of an installed package


class Thread(Struct, frozen=True, omit_defaults=True):
    """One Python thread, over several looks."""

    name: str
    frames: tuple[Frame, ...]  # the innermost first, from the deepest function that it never left
    main: bool = False
    held: bool = False  # its stack was the same at every look, or it ran within one function
    lines: int = 1  # how many lines of that function it was seen at
    wait: ThreadWait = "unknown"  # at most of the looks
    cpu_percent: float | None = None
    wakes: int | None = None  # between the first look and the last
    runs: int | None = None  # the times that it has been put on a CPU in its life
    written: int | None = None  # bytes, between the first look and the last
    holds_gil: bool = False  # at most of the looks


class ProcessStacks(Struct, frozen=True, omit_defaults=True):
    """The Python threads of one process, or why they could not be read."""

    process: ProcessId
    clock: float
    threads: tuple[Thread, ...] = ()
    reason: str | None = None
    python: bool = True  # as far as is known
    wait: ThreadWait = "unknown"  # of the main thread, where there are no stacks


class Local(Struct, frozen=True):
    """A local variable, with its secrets masked. It is never recorded."""

    file: str
    function: str
    name: str
    value: str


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


def footprint(processes: Collection[ProcessSample]) -> int:
    """The memory of some processes that cannot be reclaimed, with a page that they share counted once.

    It is an upper bound if none of them has a PSS.
    """
    if not any(process.overlap for process in processes):
        return sum([process.held for process in processes])
    # Until its PSS is read, a fresh fork would count all of its parent's pages a second time.
    return sum([process.held for process in processes if process.overlap or not process.forked])
