"""Sends a signal to a process, and never to another that has been given its pid."""

import errno
import os
from signal import valid_signals

from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.pidfd import open_pidfd, send_to_pidfd
from jobtop.sources.linux.procfs import Procfs

_NO_PIDFD = {errno.ENOSYS, errno.EPERM}  # Linux before 5.3, or a seccomp filter


def check_signal(number: int) -> None:
    if number not in valid_signals():
        raise BadInputError(f"{number} is not a signal")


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
            send_to_pidfd(pidfd, number)
    finally:
        if pidfd is not None:
            os.close(pidfd)


def _open(pid: int) -> int | None:
    try:
        return open_pidfd(pid)
    except OSError as error:
        if error.errno in _NO_PIDFD:
            return None
        if error.errno in {errno.EINVAL, errno.ENOENT}:  # the number is a thread's now, or never was a pid
            raise ProcessLookupError(pid) from None
        raise
