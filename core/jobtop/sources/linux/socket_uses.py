"""What the sockets that a process has open are for."""

import contextlib
import re
import socket
import struct
from typing import Literal

from jobtop.sources.linux.procfs import Procfs

Use = Literal["listens", "listens-to-job", "connected"]

_TCP_LISTEN, _TCP_ESTABLISHED, _ACCEPTS = b"0A", b"01", b"00010000"
_MULTIPROCESSING = re.compile(rb"(^@|/pymp-[^/]+/)(listener|sock)-")
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _SHOW_PEER, _PEER, _ANY = 4, 20, 1, 4, 2, 0xFFFFFFFF


def socket_uses(procfs: Procfs, pid: int) -> dict[int, Use]:
    """By inode, the sockets of its network namespace that a stranger can reach."""
    uses: dict[int, Use] = {}
    for table in ("tcp", "tcp6", "udp", "udp6"):
        for row in _rows(procfs, pid, table):
            bound = row[3] == _TCP_LISTEN or (table.startswith("udp") and row[3] != _TCP_ESTABLISHED)
            if bound or row[3] == _TCP_ESTABLISHED:
                uses[int(row[9])] = "listens" if bound else "connected"
    for row in _rows(procfs, pid, "unix"):
        if len(row) > 7 and row[6].isdigit() and (row[3] == _ACCEPTS or int(row[4]) == socket.SOCK_DGRAM):
            uses[int(row[6])] = "listens-to-job" if _MULTIPROCESSING.search(b" ".join(row[7:])) else "listens"
    return uses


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


def _rows(procfs: Procfs, pid: int, table: str) -> list[list[bytes]]:
    try:
        with open(f"{procfs.root}/{pid}/net/{table}", "rb") as lines:
            return [line.split() for line in lines][1:]
    except FileNotFoundError:  # the kernel lacks the protocol, or the process has ended
        return []
