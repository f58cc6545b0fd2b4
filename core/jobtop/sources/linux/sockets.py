"""The sockets of a process's network namespace: which of them listen, and which are connected to which."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from jobtop.sources.linux.procfs import Procfs

_ESTABLISHED, _LISTEN = b"01", b"0A"
_ACCEPTS = 0x10000  # among a Unix socket's flags
_DATAGRAM, _CONNECTED = b"0002", b"03"
_MULTIPROCESSING = re.compile(rb"/pymp-[^/]+/[^/]+$|^@listener-\d+-\d+$")


@dataclass
class Sockets:
    """Each is known by its inode."""

    listening: set[int] = field(default_factory=set)
    internal: set[int] = field(default_factory=set)  # multiprocessing's listeners, known only to its job
    tcp: dict[int, int | None] = field(default_factory=dict)  # with the other end, if it is in this namespace
    unix: dict[int, int] = field(default_factory=dict)  # the ends of each pair

    def other_ends(self, inode: int) -> set[int]:
        if inode in self.unix:
            return {self.unix[inode]}
        return {other} if (other := self.tcp.get(inode)) else set()


class SocketTables:
    """Reads each namespace once, so it serves for one look."""

    def __init__(self, procfs: Procfs) -> None:
        self._root = procfs.root
        self._by_namespace: dict[str, Sockets] = {}

    def of(self, pid: int) -> Sockets:
        namespace = os.readlink(f"{self._root}/{pid}/ns/net")
        if namespace not in self._by_namespace:
            self._by_namespace[namespace] = self._read(pid)
        return self._by_namespace[namespace]

    def _read(self, pid: int) -> Sockets:
        sockets, ends, ports = Sockets(), {}, {}
        for row in self._rows(pid, "tcp", "tcp6"):
            if row[3] == _LISTEN:
                sockets.listening.add(int(row[9]))
                ports[row[1][-4:]] = int(row[9])
            elif row[3] == _ESTABLISHED:
                # The last 32 bits and the port, so that an IPv4 address matches its IPv6 form.
                ends[row[1][-13:], row[2][-13:]] = int(row[9])
        for (local, remote), inode in ends.items():
            other = ends.get((remote, local))
            sockets.tcp[inode] = ports.get(remote[-4:]) if other == 0 else other  # 0 until it is accepted
        for row in self._rows(pid, "udp", "udp6"):
            if row[3] != _ESTABLISHED:
                sockets.listening.add(int(row[9]))
        connected = set()
        for row in self._rows(pid, "unix"):
            if int(row[3], 16) & _ACCEPTS or (row[4] == _DATAGRAM and len(row) > 7):
                is_internal = _MULTIPROCESSING.search(row[-1])
                (sockets.internal if is_internal else sockets.listening).add(int(row[6]))
            elif row[5] == _CONNECTED:
                connected.add(int(row[6]))
        # The table does not show a Unix socket's peer, but the kernel numbers the ends of a pair in a row.
        for inode in sorted(connected):
            if inode not in sockets.unix and inode + 1 in connected:
                sockets.unix |= {inode: inode + 1, inode + 1: inode}
        return sockets

    def _rows(self, pid: int, *tables: str) -> Iterator[list[bytes]]:
        for table in tables:
            with (
                contextlib.suppress(FileNotFoundError),
                open(f"{self._root}/{pid}/net/{table}", "rb") as rows,
            ):
                # A socket's path can hold a newline, and what follows that is no row.
                yield from (row for row in map(bytes.split, rows) if _is_row(row))


def _is_row(row: list[bytes]) -> bool:
    return len(row) >= 7 and row[0].endswith(b":") and (len(row) > 9 or row[6].isdigit())
