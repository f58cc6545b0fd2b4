"""Finds the pipes, sockets and pids that tied an adopted process to its parent, and now lead nowhere."""

import contextlib
import itertools
import os
import re
import select
import signal
import socket
import stat
import struct
import time
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from jobtop.patterns import pattern
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.waits import LostTies
from jobtop.sources.linux.descriptors import READ, WRITE, is_open_for, is_standard_stream, open_files
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.launch import MAX_ENVIRONMENT

CPU_SHARE = 0.0002  # of one CPU, for reading again the ties that were whole
MAX_DESCRIPTORS = 256  # a process with more is a server, and a tie to a parent is among the first
MIN_BARE_PID = 300  # a smaller number among the arguments is more likely a count

_OWNER = pattern(
    rb"(?:(?:parent|master|owner|launcher|driver|main|manager|supervisor|client|host)[-_.]?"
    rb"(?:pid|process[-_]?id)|[\0_-]ppid|--parent)[=\0](\d{1,7})(?!\w)",
    re.IGNORECASE,
)
_NAMED_DESCRIPTOR = pattern(rb"[-_]fd[=\0](\d{1,4})\0", re.IGNORECASE)
_CHANNEL = pattern(rb"_(?:CHANNEL|IPC)_FD=(\d{1,4})\0")
_SUBSTITUTION = pattern(r"/(?:dev|proc/self)/fd/(\d+)")
_FLAGS = pattern(rb"flags:\s+([0-7]+)")
_IGNORED = pattern(rb"\nSigIgn:\s+([0-9a-f]+)")
_CLOSE_WAIT, _LISTEN = b"08", b"0A"
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _SHUTDOWN, _BOTH_WAYS, _ANY = 4, 20, 1, 6, 3, 0xFFFFFFFF


class _Closed(NamedTuple):
    """A TCP connection within this machine, which the other end has closed."""

    port: int | None  # the other end's, if nothing listens on it now
    accepted: bool


class TieReader:
    """Reads a process's ties once under each parent, and seldom again while some of them are whole."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._parents: dict[ProcessId, int] = {}  # under which each was read
        self._whole: set[ProcessId] = set()
        self._lost: dict[ProcessId, LostTies] = {}
        self._read_all = 0.0
        self._cpu_seconds = 0.0  # to read one process

    def read(self, processes: Mapping[int, ProcessSample]) -> tuple[LostTies, ...]:
        adopted = {p.id: p for p in processes.values() if _may_be_adopted(p, processes.get(p.ppid))}
        due = {id for id, process in adopted.items() if self._parents.get(id) != process.ppid}
        self._parents = {id: process.ppid for id, process in adopted.items()}
        self._whole &= adopted.keys()
        if time.monotonic() >= self._read_all + self._cpu_seconds * len(self._whole) / CPU_SHARE:
            due, self._read_all = due | self._whole, time.monotonic()
        if due:
            started = time.thread_time()
            self._inspect(map(adopted.__getitem__, due))
            self._cpu_seconds = (time.thread_time() - started) / len(due)
        self._lost = {id: self._lost[id] for id in sorted(self._lost.keys() & adopted.keys())}
        return tuple(self._lost.values())

    def _inspect(self, processes: Iterable[ProcessSample]) -> None:
        inspector = _Inspector(self._procfs)
        for process in processes:
            self._lost.pop(process.id, None)
            self._whole.discard(process.id)
            with contextlib.suppress(OSError):
                lost, whole = inspector.inspect(process)
                if lost:
                    self._lost[process.id] = lost
                if lost or whole:
                    self._whole.add(process.id)


def _may_be_adopted(process: ProcessSample, parent: ProcessSample | None) -> bool:
    # Without its stack, its descriptors are denied too.
    if not process.stack or process.state == "zombie" or process.pid == 1:
        return False
    if not parent or parent.pid == 1 or process.session != parent.session:
        return True
    return (
        process.stack != parent.stack if process.forked else process.group not in {parent.group, process.pid}
    )


class _Inspector:
    """One pass over some processes, which asks about each pipe and socket table once."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._files: dict[int, set[tuple[int, str]]] = {}  # by pid
        self._broken: dict[tuple[str, bool], bool] = {}
        self._closed: dict[str, dict[int, _Closed]] = {}  # by network namespace and inode

    def inspect(self, process: ProcessSample) -> tuple[LostTies | None, bool]:
        """The ties that it has lost, and whether it has others that it could yet lose."""
        procfs, pid = self._procfs, process.pid
        files = _first_files(procfs, pid)
        ends = {number: file for number, file in files.items() if file[1].startswith(("pipe:", "socket:"))}
        words = "\0".join(("", *process.launch.command, "")).encode(errors="replace")
        words += procfs.read(pid, "environ", MAX_ENVIRONMENT)
        broken = {number for number, end in ends.items() if self._is_broken(*end)}
        connections = [found for _, path in ends.values() if (found := self._closed_connection(pid, path))]
        connection = bool(connections)
        port, accepted = next((each for each in connections if each.port), (None, False))
        owners = self._owners(process, words)
        owner = next((owner for owner in owners if self._is_gone(owner, process)), None)
        whole = bool(owners) or len(broken) < len(ends)
        # Node closes the channel to its parent when that ends, but the environment still names it.
        closed = any(int(number) not in ends for number in _CHANNEL.findall(words))
        if not (broken or connection or owner or closed):
            return None, whole
        # A copy of a standard stream is no tie of its own, and neither is a shell's `<(...)`.
        copied = {0, 1, 2, *map(int, _SUBSTITUTION.findall(" ".join(process.launch.command)))}
        copies = {ends[number][1] for number in copied & ends.keys()}
        private = {number for number in broken if ends[number][1] not in copies}
        if private:  # one that its parent or jobtop holds too has leaked from a login or a CI runner
            leaked = self._files_of(process.ppid) | self._files_of(os.getpid())
            private = {number for number in private if (number, ends[number][1]) not in leaked}
        named = set(map(int, _NAMED_DESCRIPTOR.findall(words)))
        inherited = {n for n in private if process.forked or n in named or survives_exec(procfs, pid, n)}
        multiprocessing = is_multiprocessing(files.values())
        if multiprocessing and inherited:  # a spawned child keeps only a copy of the pipe that it reads
            inherited = private
        ignored = _IGNORED.search(procfs.status(pid))
        return LostTies(
            process.id,
            streams=frozenset(broken & {0, 1, 2}),
            reads=closed or any(is_open_for(ends[number][0], READ) for number in inherited),
            writes=closed or any(is_open_for(ends[number][0], WRITE) for number in inherited),
            connection=connection or any(ends[n][1].startswith("socket:") for n in private - inherited),
            port=port,
            accepted=accepted,
            input=int(ends[0][1].partition("[")[2][:-1]) if 0 in broken else None,
            owner=owner,
            nohup=bool(ignored and int(ignored[1], 16) >> (signal.SIGHUP - 1) & 1),
            multiprocessing=multiprocessing,
        ), whole

    def _files_of(self, pid: int) -> set[tuple[int, str]]:
        if pid not in self._files:
            self._files[pid] = set()
            with contextlib.suppress(OSError):
                self._files[pid] = {(n, path) for n, (_, path) in _first_files(self._procfs, pid).items()}
        return self._files[pid]

    def _owners(self, process: ProcessSample, words: bytes) -> list[int]:
        """The pids that it was given as its parent's: by the name of a setting, or as its group's leader."""
        lowered = words.lower()
        named = any(word in lowered for word in (b"pid", b"processid", b"process_id", b"--parent"))
        owners = list(map(int, _OWNER.findall(words))) if named else []
        if process.group >= MIN_BARE_PID and str(process.group) in process.launch.command[1:]:
            owners.append(process.group)
        owners = [pid for pid in owners if pid > 1 and pid != process.pid]
        # The pids of another namespace are not the ones that jobtop sees.
        namespaces = (os.readlink(f"{self._procfs.root}/{pid}/ns/pid") for pid in (process.pid, "self"))
        return owners if owners and len(set(namespaces)) == 1 else []

    def _is_gone(self, pid: int, child: ProcessSample) -> bool:
        try:
            os.getpgid(pid)  # it answers for a process that /proc hides, too
        except ProcessLookupError:
            return True
        with contextlib.suppress(OSError):
            fields = self._procfs.stat_fields(pid)
            is_later = int(fields[19]) / os.sysconf("SC_CLK_TCK") > child.start_time + 1
            return is_later or (fields[0] == b"Z" and fields[17] == b"1")
        return False

    def _is_broken(self, link: str, path: str) -> bool:
        key = path, is_open_for(link, WRITE)
        if key not in self._broken:
            is_pipe = path.startswith("pipe:")
            self._broken[key] = _is_broken_pipe(link, *key) if is_pipe else _has_no_peer(int(path[8:-1]))
        return self._broken[key]

    def _closed_connection(self, pid: int, path: str) -> _Closed | None:
        if not path.startswith("socket:"):
            return None
        namespace = os.readlink(f"{self._procfs.root}/{pid}/ns/net")
        if namespace not in self._closed:
            self._closed[namespace] = _closed_connections(f"{self._procfs.root}/{pid}/net")
        return self._closed[namespace].get(int(path[8:-1]))


def own_pipes(files: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The unnamed pipes among a process's `open_files`, without its standard streams."""
    return [(link, path) for link, path in files if path.startswith("pipe:") and not is_standard_stream(link)]


def is_multiprocessing(files: Collection[tuple[str, str]]) -> bool:
    """Whether a process's `open_files` have what that module gives each child: two pipes and a null input."""
    nulls = (link for link, path in files if path == os.devnull and not is_standard_stream(link))
    return len({path for _, path in own_pipes(files)}) >= 2 and not all(is_open_for(n, WRITE) for n in nulls)


def survives_exec(procfs: Procfs, pid: int, descriptor: int) -> bool:
    flags = _FLAGS.search(procfs.read(pid, f"fdinfo/{descriptor}"))
    return bool(flags and not int(flags[1], 8) & os.O_CLOEXEC)


def _first_files(procfs: Procfs, pid: int) -> dict[int, tuple[str, str]]:
    """The link in /proc and the path of each of its first descriptors, by number."""
    links = itertools.islice(open_files(procfs, pid), MAX_DESCRIPTORS)
    return {int(link.rpartition("/")[2]): (link, path) for link, path in links}


def _closed_connections(tables: str) -> dict[int, _Closed]:
    """The closed connections of one network namespace, by inode."""
    rows: list[list[bytes]] = []
    states = b" %b " % _CLOSE_WAIT, b" %b " % _LISTEN
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError), open(f"{tables}/{table}", "rb") as lines:
            rows += (line.split() for line in lines if states[0] in line or states[1] in line)
    served = {row[1][-4:] for row in rows if row[3] == _LISTEN}
    return {
        int(row[9]): _Closed(None if row[2][-4:] in served else int(row[2][-4:], 16), row[1][-4:] in served)
        for row in rows
        if row[3] == _CLOSE_WAIT and row[1][:-5] == row[2][:-5]
    }


def _is_broken_pipe(link: str, path: str, writes: bool) -> bool:
    """Whether nobody holds the other end. Only the kernel knows of holders that are out of jobtop's sight.

    It opens the end that the process already holds, and neither reads nor writes.
    """
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        # The descriptor may have become another file, which O_PATH does not open.
        opened.callback(os.close, handle := os.open(link, os.O_PATH))
        own_link = f"/proc/self/fd/{handle}"
        if os.readlink(own_link) == path and stat.S_ISFIFO(os.fstat(handle).st_mode):
            access = os.O_WRONLY if writes else os.O_RDONLY
            opened.callback(os.close, end := os.open(own_link, access | os.O_NONBLOCK))
            poll = select.poll()
            poll.register(end, select.POLLIN)
            # A reader that has input left still has work to do.
            events = sum(events for _, events in poll.poll(0))
            return events == (select.POLLERR if writes else select.POLLHUP)
    return False


def _has_no_peer(inode: int) -> bool:
    """Whether it is a Unix socket that is shut down both ways, as it is once its peer has closed."""
    body = struct.pack("BBHIIIII", socket.AF_UNIX, 0, 0, _ANY, inode, 0, _ANY, _ANY)
    with (
        contextlib.suppress(OSError, struct.error),
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel,
    ):
        kernel.send(struct.pack("IHHII", 16 + len(body), _BY_FAMILY, _REQUEST, 0, 0) + body)
        answer = struct.unpack_from("4xH28xHB", kernel.recv(1024, socket.MSG_DONTWAIT))
        return answer == (_BY_FAMILY, _SHUTDOWN, _BOTH_WAYS)
    return False
