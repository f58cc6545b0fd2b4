"""What processes wait on and are tied to: the evidence for stalls and orphans."""

from typing import Literal

from msgspec import Struct

from jobtop.sample.process import ProcessId

PipeEnd = Literal["read", "write", "both", "broken"]  # a broken pipe can be written to, and has no reader
ThreadState = Literal["running", "stopped", "reading", "writing", "lock", "own-lock", "child", "other"]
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


class LockWait(Struct, frozen=True, omit_defaults=True):
    """A process that wants a file lock which a stopped process holds."""

    process: ProcessId
    holder: ProcessId
    path: str
    how: Literal["blocks", "reopens", "keeps-open"]  # the last two are ways of polling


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
