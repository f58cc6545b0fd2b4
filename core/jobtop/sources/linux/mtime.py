"""When a file last changed, by what the kernel has cached. `stat` flushes NFS, and hangs on a dead mount."""

import ctypes
import os
import struct

_AT_FDCWD, _AT_STATX_DONT_SYNC, _STATX_MTIME = -100, 0x4000, 0x40
_SIZE, _MTIME_OFFSET = 256, 112  # of struct statx


def cached_mtime(path: str) -> float | None:
    """The time since the epoch, or None if the file is gone or the C library has no statx(2)."""
    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(_SIZE)
    if not statx or statx(_AT_FDCWD, os.fsencode(path), _AT_STATX_DONT_SYNC, _STATX_MTIME, answer):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", answer, _MTIME_OFFSET)
    return float(seconds + nanoseconds / 1e9)
