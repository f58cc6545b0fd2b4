"""Sends a signal to a process, and never to another that has been given its pid."""

import ctypes
import errno
import os
import signal

from jobtop.sample import ProcessId
from jobtop.sources.procfs import Procfs

# Called by number because some builds of Python lack os.pidfd_open. Only Alpha and MIPS number them
# otherwise, and there these give ENOSYS.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_NO_PIDFD = {errno.ENOSYS, errno.EPERM}  # Linux before 5.3, or a seccomp filter
_libc = ctypes.CDLL(None, use_errno=True)


def send(process: ProcessId, number: int) -> None:
    """Raises ProcessLookupError if it has been reaped, and PermissionError if it may not be signalled.

    Signal 0 only checks those two. No descriptor stays open.
    """
    pidfd = _open(process.pid)
    try:
        # Checked after the open: if the pid is still this process's now, the descriptor is too.
        if Procfs().current(process) is None:
            raise ProcessLookupError(process.pid)
        if pidfd is None:
            os.kill(process.pid, number)
        else:
            _syscall(_PIDFD_SEND_SIGNAL, pidfd, number, 0, 0)
    finally:
        if pidfd is not None:
            os.close(pidfd)


def name(number: int) -> str:
    """`SIGTERM`, or `signal 35` for one that has no name."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _open(pid: int) -> int | None:
    try:
        return _syscall(_PIDFD_OPEN, pid, 0)
    except OSError as error:
        if error.errno in _NO_PIDFD:
            return None
        if error.errno in {errno.EINVAL, errno.ENOENT}:  # the number is a thread's now, or never was a pid
            raise ProcessLookupError(pid) from None
        raise


def _syscall(*arguments: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result
