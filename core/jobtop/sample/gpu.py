"""What the driver says of the GPUs, and what PyTorch says of its use of them."""

from typing import Literal

from msgspec import Struct

from jobtop.sample.process import ProcessId

GpuRole = Literal["compute", "graphics", "mps"]
Throttle = Literal[
    "idle", "clock-setting", "power-cap", "sync-boost", "display", "board-limit", "reliability", "other",
    "thermal",  # the driver lowers the clocks, to stay under the highest working temperature
    "hardware",  # halved or worse: by heat, by the power brake, or for a moment as the clocks change
    "hardware-thermal", "power-brake",
]  # fmt: skip
PythonExitCause = Literal["oom", "caught-oom", "error"]  # a CUDA OOM, one just before, or another exception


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
