"""Receives what the CUDA hook says as a Python of `jobtop run` exits. Only numbers are kept of its words."""

import contextlib
import os
import re
import socket
import struct
from typing import get_args

from jobtop.sample.gpu import PythonExit, PythonExitCause

MAX_KEPT = 8  # OOMs, and as many other exits
MAX_READ = 512  # at one tick
_CREDENTIALS = struct.Struct("iII")
_UNITS = {"bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
_SIZE = rf"(\d{{1,6}}(?:\.\d\d)?) ({'|'.join(_UNITS)})"


class PythonExits:
    """A socket that is open before the job starts, since a process can come and go between two samples."""

    def __init__(self) -> None:
        self._exits: tuple[PythonExit, ...] = ()
        self._socket: socket.socket | None = None
        with contextlib.suppress(OSError):  # the verdict then goes by the driver alone
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            self._socket.bind(f"\0jobtop-run-{os.stat('/proc/self/ns/pid').st_ino}-{os.getpid()}")

    def read(self, now: float) -> tuple[PythonExit, ...] | None:
        """The latest exits. Ranks that fail in the wake of an OOM do not crowd it out."""
        with contextlib.suppress(OSError):  # there are no more
            for _ in range(MAX_READ if self._socket else 0):
                if received := self._receive(now):
                    alike = [it for it in self._exits if (it.cause == "oom") == (received.cause == "oom")]
                    oldest = alike[0] if len(alike) >= MAX_KEPT else None
                    self._exits = (*(it for it in self._exits if it is not oldest), received)
        return self._exits or None

    def _receive(self, now: float) -> PythonExit | None:
        assert self._socket
        data, sender, _, _ = self._socket.recvmsg(4096, socket.CMSG_LEN(_CREDENTIALS.size))
        pid, uid, _ = _CREDENTIALS.unpack(sender[0][2]) if sender else (0, None, None)
        parts = data.decode(errors="replace").split("\n", 3)
        if uid != os.getuid() or len(parts) != 4:
            return None
        word, started, uuid, message = parts
        if not (cause := next((known for known in get_args(PythonExitCause) if known == word), None)):
            return None
        return PythonExit(
            pid,
            now,
            cause,
            used_cuda=started == "1",
            gpu=uuid if re.fullmatch(r"[0-9a-f-]{1,40}", uuid) else None,
            requested=_size(rf"Tried to allocate {_SIZE}", message),
            allocated=_size(rf"{_SIZE} is allocated by PyTorch", message),
            cached=_size(rf"{_SIZE} is reserved by PyTorch but unallocated", message),
        )


def _size(pattern: str, message: str) -> int | None:
    found = re.search(pattern, message)
    return int(float(found[1]) * _UNITS[found[2]]) if found else None
