"""Readings that are taken only while a view or a column shows them. They are never recorded."""

from typing import Literal

from msgspec import Struct

from jobtop.sample.process import ProcessId, ProcessSample, State
from jobtop.sample.stacks import ThreadWait


class Core(Struct, frozen=True, gc=False, array_like=True):
    """One CPU's seconds since boot."""

    number: int
    busy: float
    total: float


class ThreadUse(Struct, frozen=True, gc=False):
    """One thread as the kernel sees it, whatever its language."""

    tid: int
    start_time: float
    name: str
    state: State
    cpu_seconds: float
    core: int  # where it last ran
    wait: ThreadWait


class Threads(Struct, frozen=True):
    clock: float
    threads: tuple[ThreadUse, ...]


class Descriptor(Struct, frozen=True, gc=False):
    number: int
    access: Literal["r", "w", "rw", ""]
    kind: str  # such as file, device, pipe, tcp, unix or eventpoll
    target: str  # a path or addresses, with secrets masked
    offset: int | None = None


class Descriptors(Struct, frozen=True):
    count: int
    listed: tuple[Descriptor, ...]  # the lowest, if there are very many


class Figures(Struct, frozen=True, gc=False, array_like=True):
    """What the optional columns show of a process, beyond what a snapshot has."""

    process: ProcessId
    threads: int
    cpu_seconds: float
    virtual: int
    cgroup: str | None
    nice: int | None = None

    @classmethod
    def of(cls, process: ProcessSample, nice: int | None = None) -> "Figures":
        return cls(
            process.id, process.threads, process.cpu_seconds, process.virtual, process.launch.cgroup, nice
        )


class Interpreter(Struct, frozen=True):
    path: str
    runtime: str | None = None  # "Python", "Julia", "Java"
    version: str | None = None
    environment: str | None = None  # the folder of its virtual or conda environment
    environment_kind: Literal["venv", "conda"] | None = None


class Details(Struct, frozen=True):
    """Facts about one process that cost too much to read on every tick."""

    process: ProcessId
    folder: str | None = None
    interpreter: Interpreter | None = None
    launcher: tuple[int, Interpreter] | None = None  # the nearest ancestor that runs another interpreter
    cgroup: str | None = None
    limits: tuple[str, ...] = ()  # the names of its limits, the one with the least free first
    threads: int | None = None
    open_files: tuple[str, ...] | None = None
    waits_on: str | None = None
    stack: str | None = None
    unknown: dict[str, str] = {}  # why a field here, or `pss` or `gpu_memory`, has no value
