"""What the threads of a few processes are blocked on, and which of those processes could wake them."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.waits import Awaited, Wait
from jobtop.sources.linux.descriptors import READ, WRITE, Holders, open_files
from jobtop.sources.linux.procfs import TICKS, Procfs
from jobtop.sources.linux.sockets import SocketTables, socket_inodes
from jobtop.sources.linux.syscalls import Call, blocked_call
from jobtop.sources.probes.thread_idle import IdleTimes

TRIES, RETRY_SECONDS = 5, 0.01  # for a thread that is caught in a moment awake
EARLY_PART = 0.1  # of the CPU time, which must have been used after a thread began
WORKER_PART = 0.1  # of the CPU time of the busiest thread; one that has used less only helps
MAX_OTHERS = 16  # for a side thread, since each rank is connected to every other

_Cause = tuple[Awaited, tuple[int, ...]]
_WATCHED = re.compile(rb"tfd: +(\d+)")
_BLOCKED_LOCK = re.compile(rb"^\d+: +(->)? *\w+ +\w+ +\w+ +(-?\d+)", re.MULTILINE)
_TERMINALS = ("/dev/pts/", "/dev/tty", "/dev/console")
_REQUESTS = frozenset({"listener", "input"})
_PAUSES = frozenset({"timer", "lock", "timed-lock", "shared-lock", "some-lock", "itself", "other"})


class _Thread(NamedTuple):
    id: int
    started: float  # seconds since boot
    cpu_seconds: float
    call: Call


def read_waits(
    procfs: Procfs, waiters: Iterable[ProcessSample], relatives: Collection[ProcessSample]
) -> tuple[Wait, ...]:
    """The waits of each waiter that may be read. `relatives` includes the waiters."""
    group, waits = _Relatives(procfs, relatives), []
    for process in waiters:
        with contextlib.suppress(OSError):
            waits += group.waits(process)
    return tuple(waits)


def unconnected_among(procfs: Procfs, processes: Collection[ProcessSample]) -> tuple[ProcessId, ...]:
    """The processes that have no TCP connection, except to themselves."""
    group, found = _Relatives(procfs, processes), []
    for process in processes:
        with contextlib.suppress(OSError):
            if not group.is_connected(process.pid):
                found.append(process.id)
    return tuple(found)


class _Relatives:
    def __init__(self, procfs: Procfs, processes: Collection[ProcessSample]) -> None:
        self._procfs, self._sockets = procfs, SocketTables(procfs)
        self._files: dict[int, dict[int, str]] = {}  # by pid and descriptor
        self._holders, self._idle_times = Holders(), IdleTimes(procfs)
        self._children: dict[int, list[int]] = {}
        for process in processes:
            self._children.setdefault(process.ppid, []).append(process.pid)
            with contextlib.suppress(PermissionError):
                files = list(open_files(procfs, process.pid))
                self._files[process.pid] = {int(link.rpartition("/")[2]): path for link, path in files}
                self._holders.add(process.pid, files)

    def is_connected(self, pid: int) -> bool:
        tcp, own = self._sockets.of(pid).tcp, self._socket_inodes(pid)
        return any(inode in tcp and tcp[inode] not in own for inode in own)

    def waits(self, process: ProcessSample) -> list[Wait]:
        if process.pid not in self._files or not (threads := self._threads(process.pid)):
            return []
        main = _main_among(threads)
        busiest = max(threads, key=lambda thread: thread.cpu_seconds)
        worked_until = main.started + (1 - EARLY_PART) * main.cpu_seconds  # at the earliest
        main_worked = main is busiest and 2 * main.cpu_seconds >= process.cpu_seconds
        cpus = len(os.sched_getaffinity(process.pid))
        # The least time for which the threads that have ended can have run.
        ended = max(0, process.cpu_seconds - sum(thread.cpu_seconds for thread in threads)) / cpus
        least_work = WORKER_PART * max(busiest.cpu_seconds, ended)
        shared_until = self._shared_until(process, threads, least_work, ended)
        found: dict[tuple[Awaited, bool, bool], set[int]] = {}
        locks: set[int] = set()
        for thread in threads:
            if thread.call.name == "running" and thread is not main:
                continue  # a heartbeat
            is_late = main_worked and thread.started >= worked_until  # started for what comes after the work
            worked = thread.cpu_seconds >= least_work
            for on, others in self._causes(process, thread.call, joined=thread is not main):
                # A library's I/O thread can be the busiest too, so only its pauses speak for the process.
                leading = thread is main or (thread is busiest and on in _PAUSES)
                if thread is main or (worked and (on in _REQUESTS or not main_worked)):
                    early = False  # it has served, or has done its part of the work
                else:
                    early = not is_late if main_worked else thread.started < shared_until
                if leading or on not in _PAUSES or (is_late and on in {"timer", "timed-lock"}):
                    found.setdefault((on, leading, early), set()).update(others)
                # The threads of a BLAS library are older than the work that they share with the main one.
                if (
                    on == "lock"
                    and thread.call.address
                    and thread.started >= worked_until
                    and thread is not main
                ):
                    locks.add(thread.call.address)
        if len(locks) > 1:  # the idle threads of a pool mostly wait for one and the same
            found["lock", False, False] = set()
        has_one_side_thread = main_worked and len(threads) == 2
        return [
            Wait(
                process.id,
                on,
                tuple(sorted(others)[: None if leading else MAX_OTHERS]),
                leading,
                early,
                sole=has_one_side_thread and not leading,
            )
            for (on, leading, early), others in found.items()
        ]

    def _shared_until(
        self, process: ProcessSample, threads: list[_Thread], least_work: float, ended: float
    ) -> float:
        """The time before which a thread must have started to have run beside the work of several others."""
        ends = [t.started + (1 - EARLY_PART) * t.cpu_seconds for t in threads if t.cpu_seconds >= least_work]
        if ended >= least_work:
            # Work that ended while the main thread slept on was not for it: a server's thread per request.
            first = threads[0]
            rest = self._idle_times.thread(process, first.id)
            ran = rest.last_ran - process.start_time if rest else ended
            ends.append(first.started + ran - ended / 2)
        return max(ends)

    def _threads(self, pid: int) -> list[_Thread]:
        """A process's living threads, the oldest first."""
        threads = []
        for thread in self._procfs.threads(pid):
            with contextlib.suppress(ProcessLookupError):
                fields = self._procfs.stat_fields(pid, f"task/{thread}/")
                if fields[0] == b"Z":
                    continue
                call = blocked_call(self._procfs, pid, thread)
                for _ in range(TRIES if call.name == "running" and thread == pid else 0):
                    time.sleep(RETRY_SECONDS)
                    if (call := blocked_call(self._procfs, pid, thread)).name != "running":
                        break
                cpu = (int(fields[11]) + int(fields[12])) / TICKS
                threads.append(_Thread(thread, int(fields[19]) / TICKS, cpu, call))
        return sorted(threads, key=lambda thread: thread.started)

    def _causes(self, process: ProcessSample, call: Call, joined: bool) -> list[_Cause]:
        pid, children = process.pid, tuple(self._children.get(process.pid, ()))
        match call.name:
            case "sleep" | "running":  # a quiet thread that is awake has just been woken, mostly by a timer
                return [("timer", ())]
            case "accept" if call.descriptors is None:
                return [("listener", self._tcp_peers(pid))]
            case "input" | "other":
                return [(call.name, ())]
            case "wait":
                return [("process", (call.target,) if call.target and call.target in children else children)]
            case "signal":  # as `timeout` and dash wait for a child
                return [("process", children) if children else ("signal", ())]
            case "flock":
                return [("file-lock", self._lock_holders(pid))]
            case "futex" if call.timed is None:
                return [("some-lock", ())]
            case "futex":
                shared = call.target is not None and not joined
                return [("timed-lock" if call.timed else "shared-lock" if shared else "lock", ())]
        causes = [
            cause
            for number in self._descriptors(pid, call)
            if (cause := self._cause(pid, number, writes=call.name == "write"))
        ]
        if call.name == "write" and call.descriptors is None:  # a full pipe, more likely one within the job
            causes = [cause for cause in causes if cause[0] == "process"] or causes
        if call.name == "unknown":
            return [("unknown", ()), *causes]
        if causes or call.name not in {"poll", "epoll"} or call.timed is False:
            return causes or [("itself", ())]
        return [("event-timer" if call.name == "epoll" else "timer", ())]

    def _descriptors(self, pid: int, call: Call) -> Collection[int]:
        """The descriptors that a call waits on, or may wait on where the kernel does not say."""
        files = self._files[pid]
        if call.descriptors is not None:
            return self._with_watched(pid, call.descriptors)
        epolls = (number for number, path in files.items() if path == "anon_inode:[eventpoll]")
        if call.name == "epoll":
            return self._with_watched(pid, epolls)
        if call.name in {"read", "write"}:
            return [number for number, path in files.items() if path.startswith("pipe:") or number == 0]
        taken = self._with_watched(pid, epolls) if call.name == "poll" else set()  # by another thread
        others = files.keys() - taken - {0, 1, 2}
        return [number for number in others if files[number].startswith(("pipe:", "socket:", "anon_inode:"))]

    def _with_watched(self, pid: int, numbers: Iterable[int]) -> set[int]:
        """The descriptors, with all that any epoll among them watches."""
        found, unvisited = set(), list(numbers)
        while unvisited:
            if (number := unvisited.pop()) not in found:
                found.add(number)
                if self._files[pid].get(number) == "anon_inode:[eventpoll]":
                    with open(f"{self._procfs.root}/{pid}/fdinfo/{number}", "rb") as info:
                        unvisited += map(int, _WATCHED.findall(info.read()))
        return found

    def _cause(self, pid: int, number: int, writes: bool) -> _Cause | None:
        """What can make a descriptor ready, or None if only the process itself can."""
        path = self._files[pid].get(number, "")
        if path.startswith("pipe:"):
            return _between(pid, self._holders.of(path, READ if writes else WRITE), "input")
        if path.startswith("socket:"):
            sockets, inode = self._sockets.of(pid), int(path[8:-1])
            if inode in sockets.internal:
                return None
            if inode in sockets.listening:
                return "listener", self._tcp_peers(pid)
            return _between(pid, set(self._socket_holders(sockets.other_ends(inode))), "connection")
        if path.startswith("anon_inode:"):
            kinds: dict[str, _Cause] = {
                "inotify": ("input", ()),
                "[timerfd]": ("event-timer", ()),
                "[pidfd]": ("process", tuple(self._children.get(pid, ()))),
            }
            return kinds.get(path.partition(":")[2])
        if path.startswith("/dev/") and not path.startswith((*_TERMINALS, "/dev/shm/")):
            return "other", ()  # a driver, such as a GPU's
        return ("input", ()) if path else None  # a terminal or a FIFO, since other files are always ready

    def _socket_inodes(self, pid: int) -> set[int]:
        return socket_inodes(self._files.get(pid, {}).values())

    def _socket_holders(self, inodes: Iterable[int | None]) -> Iterator[int]:
        return (holder for inode in inodes for holder in self._holders.of(f"socket:[{inode}]"))

    def _tcp_peers(self, pid: int) -> tuple[int, ...]:
        tcp, own = self._sockets.of(pid).tcp, self._socket_inodes(pid)
        return tuple(sorted(set(self._socket_holders({tcp.get(inode) for inode in own} - own))))

    def _lock_holders(self, pid: int) -> tuple[int, ...]:
        """The pids that hold the file locks for which a process waits.

        /proc/locks lists waiters below a holder.
        """
        with open(f"{self._procfs.root}/locks", "rb") as locks:
            holder, holders = 0, set()
            for arrow, owner in _BLOCKED_LOCK.findall(locks.read()):
                if not arrow:
                    holder = int(owner)
                elif int(owner) == pid:
                    holders.add(holder)
        return tuple(sorted(holders))


def _between(pid: int, ends: set[int], otherwise: Awaited) -> _Cause | None:
    if not ends:
        return otherwise, ()
    return ("process", tuple(sorted(ends - {pid}))) if ends != {pid} else None


def _main_among(threads: list[_Thread]) -> _Thread:
    """The first thread, or the one that it joins. A JVM's first thread does nothing else."""
    first, *others = threads
    if first.call.name != "futex" or first.call.target is None or first.call.timed or not others:
        return first
    joined = next((thread for thread in others if thread.id == first.call.target), None)
    # In another pid namespace the ids differ. A semaphore's value is 0, which no thread's id is.
    return joined or (others[0] if first.call.target > 0 else first)
