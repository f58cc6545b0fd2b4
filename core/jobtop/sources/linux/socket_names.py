"""The protocol and the addresses of each socket in a network namespace, as a person reads them."""

import contextlib
import ipaddress
import struct
from collections.abc import Iterator

_TCP_STATES = (
    *("", "established", "syn-sent", "syn-received", "fin-wait-1", "fin-wait-2", "time-wait"),
    *("closed", "close-wait", "last-ack", "listening", "closing"),
)
_ACCEPTS = 0x10000  # among a Unix socket's flags


def socket_names(net: str) -> dict[int, tuple[str, str]]:
    """Each socket's kind and address, by inode. With a process's own `net`, it finds a container's too."""
    names = {}
    for protocol in ("tcp", "tcp6", "udp", "udp6"):
        for row in _rows(f"{net}/{protocol}", 10):
            remote = "" if row[2].endswith(":0000") else f" → {_address(row[2])}"
            state = dict(enumerate(_TCP_STATES)).get(int(row[3], 16), "") if "tcp" in protocol else ""
            names[int(row[9])] = protocol, f"{_address(row[1])}{remote} {state}".rstrip()
    for row in _rows(f"{net}/unix", 7):
        with contextlib.suppress(ValueError, IndexError):  # a path can hold a newline
            name = row[7].rstrip("\n") if row[7:] else f"inode {row[6]}"
            names[int(row[6])] = "unix", name + " listening" * bool(int(row[3], 16) & _ACCEPTS)
    return names


def _rows(table: str, splits: int) -> Iterator[list[str]]:
    with contextlib.suppress(FileNotFoundError), open(table, encoding="utf-8", errors="replace") as lines:
        next(lines, None)
        yield from (line.split(None, splits) for line in lines)


def _address(text: str) -> str:
    """The kernel prints an address as 32-bit words in the machine's own byte order."""
    host, port = text.split(":")
    words = [int(host[start : start + 8], 16) for start in range(0, len(host), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    address = getattr(address, "ipv4_mapped", None) or address
    return f"[{address}]:{int(port, 16)}" if address.version == 6 else f"{address}:{int(port, 16)}"
