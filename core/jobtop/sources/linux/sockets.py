"""The sockets of a process's network namespace: which of them listen, and which are connected to which."""

import contextlib
import os
import re
import socket
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from jobtop.sources.linux.procfs import Procfs

_ESTABLISHED, _LISTEN = b"01", b"0A"
_ACCEPTS = 0x10000  # among a Unix socket's flags
_DATAGRAM, _CONNECTED = b"0002", b"03"
_MULTIPROCESSING = re.compile(rb"/pymp-[^/]+/(listener|sock)-[^/]*$|^@listener-\d+-\d+$")
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _SHOW_PEER, _PEER, _ANY = 4, 20, 1, 4, 2, 0xFFFFFFFF


@dataclass
class Sockets:
    """The sockets of one network namespace, by inode."""

    listening: set[int] = field(default_factory=set)
    ports: dict[int, set[int]] = field(default_factory=dict)  # the TCP listeners on each
    internal: set[int] = field(default_factory=set)  # multiprocessing's listeners, known only to its job
    connected: set[int] = field(default_factory=set)  # by TCP or UDP
    tcp: dict[int, int | None] = field(default_factory=dict)  # with the other end, if it is in this namespace
    unix: dict[int, int] = field(default_factory=dict)  # the likely ends of each pair; see `unix_peer`

    def other_ends(self, inode: int) -> set[int]:
        if inode in self.unix:
            return {self.unix[inode]}
        return {other} if (other := self.tcp.get(inode)) else set()


class SocketTables:
    """The socket tables of each namespace. They are read once, so make a new one for each pass."""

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
                sockets.ports.setdefault(int(row[1][-4:], 16), set()).add(int(row[9]))
            elif row[3] == _ESTABLISHED:
                sockets.connected.add(int(row[9]))
                # The last 32 bits and the port, so that an IPv4 address matches its IPv6 form.
                ends[row[1][-13:], row[2][-13:]] = int(row[9])
        for (local, remote), inode in ends.items():
            other = ends.get((remote, local))
            sockets.tcp[inode] = ports.get(remote[-4:]) if other == 0 else other  # 0 until it is accepted
        for row in self._rows(pid, "udp", "udp6"):
            (sockets.connected if row[3] == _ESTABLISHED else sockets.listening).add(int(row[9]))
        paired = set()
        for row in self._rows(pid, "unix"):
            if int(row[3], 16) & _ACCEPTS or (row[4] == _DATAGRAM and len(row) > 7):
                is_internal = _MULTIPROCESSING.search(b" ".join(row[7:]))
                (sockets.internal if is_internal else sockets.listening).add(int(row[6]))
            elif row[5] == _CONNECTED:
                paired.add(int(row[6]))
        # The table does not show a Unix socket's peer, but the kernel numbers the ends of a pair in a row.
        for inode in sorted(paired):
            if inode not in sockets.unix and inode + 1 in paired:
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


def socket_inodes(paths: Iterable[str]) -> set[int]:
    """The inodes of the sockets among the paths that a process's descriptors show."""
    return {int(path[8:-1]) for path in paths if path.startswith("socket:[")}


def unix_peer(inode: int) -> int | None:
    """The inode at the other end of a Unix socket, where sock_diag(7) tells it."""
    body = struct.pack("BBHIIIII", socket.AF_UNIX, 0, 0, _ANY, inode, _SHOW_PEER, _ANY, _ANY)
    with (
        contextlib.suppress(OSError, struct.error),
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel,
    ):
        kernel.send(struct.pack("IHHII", 16 + len(body), _BY_FAMILY, _REQUEST, 0, 0) + body)
        kind, attribute, peer = struct.unpack_from("4xH28xHI", kernel.recv(1024, socket.MSG_DONTWAIT))
        if (kind, attribute) == (_BY_FAMILY, _PEER):
            return int(peer) or None
    return None


def _is_row(row: list[bytes]) -> bool:
    return len(row) >= 7 and row[0].endswith(b":") and (len(row) > 9 or row[6].isdigit())
