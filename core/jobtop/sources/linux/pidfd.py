"""Descriptors that stay bound to one process, whatever becomes of its pid."""

import ctypes
import fcntl
import os
import struct

# Called by number, since some builds of Python lack os.pidfd_open. Only Alpha and MIPS number them
# otherwise, and there these give ENOSYS.
_SEND_SIGNAL, _OPEN = 424, 434
_GET_INFO, _INFO_SIZE, _INFO_EXIT, _EXIT_OFFSET = 0xC040FF0B, 64, 8, 60

_libc = ctypes.CDLL(None, use_errno=True)


def _syscall(number: int, *arguments: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, (number, *arguments)))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def open_pidfd(pid: int) -> int:
    return _syscall(_OPEN, pid, 0)


def send_to_pidfd(pidfd: int, number: int) -> None:
    _syscall(_SEND_SIGNAL, pidfd, number, 0, 0)


def exit_status(pidfd: int) -> int | None:
    """The wait status of a process that has been reaped, which only recent kernels keep."""
    info = bytearray(struct.pack("Q", _INFO_EXIT).ljust(_INFO_SIZE, b"\0"))
    try:
        fcntl.ioctl(pidfd, _GET_INFO, info)
    except OSError:
        return None
    return struct.unpack_from("i", info, _EXIT_OFFSET)[0] if info[0] & _INFO_EXIT else None
