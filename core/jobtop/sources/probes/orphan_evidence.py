"""Reads what possible orphans wait on. It is slow, so the analysis names the processes that it needs."""

import contextlib
import os
import re
import signal
import stat
import struct
import time
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.waits import OrphanEvidence, PipeEnd, ThreadState
from jobtop.sources.linux.descriptors import READ, WRITE, Holders, is_open_for, is_standard_stream, open_files
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.sockets import Sockets, SocketTables, socket_inodes, unix_peer
from jobtop.sources.linux.syscalls import (
    FUTEX_PRIVATE,
    blocked_call,
    kernel_function,
    read_memory,
    read_syscall,
)
from jobtop.sources.probes.thread_idle import IdleTimes
from jobtop.sources.probes.ties import is_multiprocessing, own_pipes, survives_exec

WATCH_SECONDS = 0.25  # for which a read watches whether a process writes

_WRITTEN = re.compile(rb"\n(?:wchar|write_bytes): (\d+)")
_CAUGHT = re.compile(rb"\nSigCgt:\s+([0-9a-f]+)")
_WAKING_SIGNALS = signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP
_TIMER_ABSTIME = 1
_SEMAPHORE = b" /dev/shm/sem."  # in a line of `maps`
_NO_FILES = ("/dev/", "/proc/", "/sys/", "/memfd:")


class _End(NamedTuple):
    """One end of a pipe or a socket, as a link in /proc/PID/fd shows it."""

    path: str
    access: int  # READ or WRITE


def read_evidence(
    procfs: Procfs, processes: Collection[ProcessId], watch: float = WATCH_SECONDS
) -> tuple[OrphanEvidence, ...]:
    """The evidence on each process. It is blank for one that has ended or may not be read."""
    written = {}
    for process in processes:
        with contextlib.suppress(OSError):
            written[process] = _written(procfs, process.pid)[0]
    time.sleep(watch)
    inspector, found = _Inspector(procfs), {process: OrphanEvidence(process) for process in sorted(processes)}
    for process, before in written.items():
        with contextlib.suppress(OSError):
            if now := procfs.current(process):
                found[process] = inspector.inspect(now, before)
    return tuple(found.values())


class _Inspector:
    """One pass over some processes, which reads each shared table once."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs, self._idle_times = procfs, IdleTimes(procfs)
        self._sockets = SocketTables(procfs)
        self._holders: Holders | None = None  # of every process, so it is read only if needed
        self._forks: dict[int, set[int]] | None = None  # likewise, by the address of their stack

    def inspect(self, process: ProcessSample, written_before: int) -> OrphanEvidence:
        procfs, pid = self._procfs, process.pid
        files = dict(open_files(procfs, pid))
        own = {link: path for link, path in files.items() if not is_standard_stream(link)}
        threads = procfs.threads(pid)
        kinds, peers, on_fifo = set[ThreadState](), set[int](), False
        for thread in threads:
            kind, ends = self._wait(process, thread, files)
            holders = [self._holders_of(end) for end in ends]
            # If nobody is seen to hold an end, then somebody out of sight does, or the wait would be over.
            kinds.add(kind if all(holders) else "other")
            peers.update(*holders)
            on_fifo |= kind == "reading" and any(end.path.startswith("/") for end in ends)
        written, stored = _written(procfs, pid)
        inodes = socket_inodes(files.values())
        sockets = self._sockets.of(pid) if inodes else Sockets()
        multiprocessing, semaphores = is_multiprocessing(files.items()), _semaphores(procfs, pid)
        queued = multiprocessing and semaphores > 0
        evidence = OrphanEvidence(
            process.id,
            threads=frozenset(kinds),
            peers=frozenset(peers),
            wrote=written > 0,
            writes_files=stored > 0 or (written > 0 and any(is_output(*file) for file in own.items())),
            writing=written != written_before,
            listens=on_fifo or bool(inodes & sockets.listening),
            listens_to_job=bool(inodes & sockets.internal),
            connected=bool(inodes & sockets.connected),
            multiprocessing=multiprocessing,
            pipes=len({path for _, path in own_pipes(files.items())}),
            semaphores=semaphores,
            pipe_ends=self._pipe_ends(files) if queued else (),
            tcp_peers=self._tcp_peers(inodes, sockets),
            awaits_signal=_awaits_signal(procfs, pid),
            wakers=self._wakers(process, threads, files, queued) if process.forked or queued else frozenset(),
            stored=stored,
            last_output=_last_output(procfs, files),
            shares_port=multiprocessing and not process.forked and self._shares_port(pid, files, sockets),
        )
        return self._with_times(evidence, process, threads)

    def _wakers(
        self, process: ProcessSample, threads: list[int], files: dict[str, str], queued: bool
    ) -> frozenset[int]:
        """The pids that could end its waits, or none if a timer or a stranger could too.

        A process that has a queue of multiprocessing's may poll it, so there a timeout does not count.
        """
        procfs, pid = self._procfs, process.pid
        holders: list[set[int]] = []
        for thread in threads:
            call = blocked_call(procfs, pid, thread)
            if call.name == "futex" and call.target is not None:
                holders.append(self._releasers(process, thread, files, queued, bool(call.timed)))
            elif call.name in {"read", "write", "poll"} and call.descriptors and (queued or not call.timed):
                for number in call.descriptors:
                    path = files.get(link := f"{procfs.root}/{pid}/fd/{number}", "")
                    if not path.startswith("pipe:"):
                        return frozenset()
                    holders.append(self._holders_of(_End(path, READ if is_open_for(link, WRITE) else WRITE)))
            elif call.name != "futex" or call.timed is not False:  # a private lock needs no other process
                return frozenset()
        return frozenset().union(*holders) if all(holders) else frozenset()

    def _releasers(
        self, process: ProcessSample, thread: int, files: dict[str, str], queued: bool, timed: bool
    ) -> set[int]:
        """The pids that could release the shared lock on which a thread waits, if they can all be known."""
        procfs, pid = self._procfs, process.pid
        mapping = _mapping_at(procfs, pid, _blocked_in(procfs, pid, thread)[1][:1])
        if mapping.endswith(b" /dev/zero (deleted)\n"):  # it has no name, so only a fork passes it on
            return self._forks_of(process) if process.forked and not timed else set()
        if not (queued and _SEMAPHORE in mapping):
            return set()
        inputs = (path for link, path in own_pipes(files.items()) if is_open_for(link, READ))
        sharers = set[int]().union(*(self._holders_of(_End(path, WRITE)) for path in inputs))
        sharers |= self._forks_of(process)
        # Those that poll one queue take turns at its lock. Any other wait with a timeout may pace some work.
        polled = not timed or any(blocked_call(procfs, other, other).name == "poll" for other in sharers)
        return sharers if polled else set()

    def _forks_of(self, process: ProcessSample) -> set[int]:
        """The pids that descend from the same exec, and so may share its anonymous memory."""
        if self._forks is None:
            self._forks = {}
            for pid in self._procfs.pids():
                with contextlib.suppress(OSError):
                    self._forks.setdefault(int(self._procfs.stat_fields(pid)[25]), set()).add(pid)
        return self._forks.get(process.stack, set()) if process.stack else set()

    def _wait(
        self, process: ProcessSample, thread: int, files: dict[str, str]
    ) -> tuple[ThreadState, list[_End]]:
        """A thread's state, and the ends whose holders could wake it."""
        state = self._procfs.stat_fields(process.pid, f"task/{thread}/")[0]
        if state != b"S":
            return "stopped" if state == b"T" else "running", []
        function, arguments = _blocked_in(self._procfs, process.pid, thread)
        if "futex" in function:
            if arguments and arguments[3]:  # its timeout
                return "other", []
            return "own-lock" if arguments and arguments[1] & FUTEX_PRIVATE else "lock", []
        if function == "do_wait":
            return "child", []
        blocked_on = {
            link: path for link, path in files.items() if not arguments or link.endswith(f"/{arguments[0]}")
        }
        kind, ends = _blocked_ends(function, blocked_on)
        return (kind, ends) if ends else ("other", [])

    def _pipe_ends(self, files: dict[str, str]) -> tuple[PipeEnd, ...]:
        """Which ends it holds of each of its own pipes."""
        ends: dict[str, PipeEnd] = {}
        for link, path in own_pipes(files.items()):
            end: PipeEnd = "write" if is_open_for(link, WRITE) else "read"
            ends[path] = end if ends.get(path, end) == end else "both"
        return tuple(
            "broken" if end == "write" and not self._holders_of(_End(path, READ)) else end
            for path, end in ends.items()
        )

    def _shares_port(self, pid: int, files: dict[str, str], sockets: Sockets) -> bool:
        """Whether another process listens on its port too, or it got the socket from its parent."""
        own = socket_inodes(files.values())
        ports = [listeners for listeners in sockets.ports.values() if listeners & own]
        paths = {f"socket:[{inode}]" for listeners in ports for inode in listeners}
        # Python opens each descriptor so that exec closes it, and passes on only those that it is told to.
        numbers = (int(link.rpartition("/")[2]) for link, path in files.items() if path in paths)
        return any(listeners - own for listeners in ports) or any(
            survives_exec(self._procfs, pid, n) for n in numbers
        )

    def _tcp_peers(self, inodes: set[int], sockets: Sockets) -> frozenset[int]:
        others = filter(None, map(sockets.tcp.get, inodes))
        return frozenset(pid for other in others for pid in self._holders_of(_End(f"socket:[{other}]", READ)))

    def _holders_of(self, end: _End) -> set[int]:
        if self._holders is None:
            self._holders = Holders()
            for pid in self._procfs.pids():
                with contextlib.suppress(PermissionError):
                    self._holders.add(pid, open_files(self._procfs, pid))
        return self._holders.of(end.path, end.access)

    def _with_times(
        self, evidence: OrphanEvidence, process: ProcessSample, threads: list[int]
    ) -> OrphanEvidence:
        resting = {thread: self._idle_times.thread(process, thread) for thread in threads}
        if not (main := resting.get(process.pid)) or not all(resting.values()):
            return evidence
        queued = 0.0
        with contextlib.suppress(ProcessLookupError):  # the kernel may be built without it
            queued = int(self._procfs.read(process.pid, "schedstat").split()[1]) / 1e9
        return replace(
            evidence,
            last_ran=round(max(thread.last_ran for thread in resting.values() if thread), 2),
            slept=round(main.last_ran - process.start_time - main.cpu_seconds - queued, 1),
            wakes=_end_of_sleep(self._procfs, process.pid, main.last_ran),
        )


def _blocked_ends(function: str, files: dict[str, str]) -> tuple[ThreadState, list[_End]]:
    """The ends that could wake a thread. If its descriptor is unknown, each of `files` that fits counts."""
    if function.endswith(("pipe_read", "pipe_write")):
        reads = function.endswith("read")
        own, other = (READ, WRITE) if reads else (WRITE, READ)
        # Anybody can open a named pipe later, so a path counts as an end that is out of sight.
        pipes = [path for link, path in files.items() if is_open_for(link, own) and _may_be_pipe(link, path)]
        return "reading" if reads else "writing", [_End(path, other) for path in pipes]
    if function.startswith(("unix_stream_", "sock_alloc_send")):
        ends = [_End(f"socket:[{unix_peer(inode)}]", READ) for inode in socket_inodes(files.values())]
        return "reading" if function.startswith("unix") else "writing", ends
    return "other", []


def _may_be_pipe(link: str, path: str) -> bool:
    with contextlib.suppress(OSError):
        return path.startswith("pipe:") or stat.S_ISFIFO(os.stat(link).st_mode)
    return False


def _blocked_in(procfs: Procfs, pid: int, thread: int) -> tuple[str, tuple[int, ...]]:
    """A thread's kernel function, and the arguments of its system call unless Yama denies them."""
    try:
        arguments = read_syscall(procfs, pid, thread).arguments
    except (PermissionError, ProcessLookupError):
        arguments = ()
    # Read second: it is blank while a sleeper is still on a run queue, and the first read waits that out.
    return kernel_function(procfs, pid, thread), arguments


def _end_of_sleep(procfs: Procfs, pid: int, began: float) -> float | None:
    """When the main thread's nanosleep ends, or the select with which Python slept before 3.11."""
    function, arguments = _blocked_in(procfs, pid, pid)
    with contextlib.suppress(OSError, IndexError, OverflowError, struct.error):
        if "nanosleep" in function:
            has_clock = arguments[0] <= time.CLOCK_TAI
            address = arguments[2 if has_clock else 0]
            if has_clock and arguments[1] & _TIMER_ABSTIME:
                began = procfs.clock() - time.clock_gettime(arguments[0])
        elif ("select" in function or "poll_schedule" in function) and not arguments[0]:
            address = arguments[4]
        else:
            return None
        return float(round(began + struct.unpack("q", read_memory(procfs, pid, address, 8))[0]))
    return None


def is_output(link: str, path: str) -> bool:
    return path.startswith("/") and not path.startswith(_NO_FILES) and is_open_for(link, WRITE)


def _last_output(procfs: Procfs, files: dict[str, str]) -> float | None:
    """When a file that it has open for writing last changed. One that does not say counts as changing now."""
    from jobtop.sources.linux.mtime import cached_mtime  # it imports ctypes, which is slow

    changes = [cached_mtime(link) or time.time() for link, path in files.items() if is_output(link, path)]
    return round(procfs.clock() - time.time() + max(changes), 1) if changes else None


def _mapping_at(procfs: Procfs, pid: int, addresses: tuple[int, ...]) -> bytes:
    """The line of its `maps` that holds one of the addresses, or else an empty one."""
    with open(f"{procfs.root}/{pid}/maps", "rb") as lines:
        for line in lines:
            start, end = (int(each, 16) for each in line.partition(b" ")[0].split(b"-"))
            if any(start <= address < end for address in addresses):
                return line
    return b""


def _written(procfs: Procfs, pid: int) -> tuple[int, int]:
    """Bytes written through any descriptor, and to storage. A fork starts both at 0."""
    written, stored = map(int, _WRITTEN.findall(procfs.read(pid, "io")) or (0, 0))
    return written, stored


def _awaits_signal(procfs: Procfs, pid: int) -> bool:
    """Whether it has a POSIX timer, or catches a signal that programs are woken with."""
    caught = _CAUGHT.search(procfs.status(pid))
    if caught and any(int(caught[1], 16) >> (number - 1) & 1 for number in _WAKING_SIGNALS):
        return True
    with contextlib.suppress(ProcessLookupError, PermissionError):  # the kernel may be built without it
        return bool(procfs.read(pid, "timers"))
    return False


def _semaphores(procfs: Procfs, pid: int) -> int:
    with open(f"{procfs.root}/{pid}/maps", "rb") as lines:
        return sum(_SEMAPHORE in line for line in lines)
