"""Starts the commands that sources ask, such as py-spy and squeue, and tells them from a job's processes."""

import atexit
import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence

_running: set[subprocess.Popen[bytes]] = set()


@contextlib.contextmanager
def started(
    command: Sequence[str], environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command with its output piped, and wait for its end on leaving. Raises OSError."""
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # so that all of it can be known and ended, if it is a site's wrapper
    )
    _running.add(process)
    try:
        with process:
            yield process
    finally:
        _running.discard(process)


def running_pids() -> set[int]:
    """The commands that are children of this jobtop now. Each leads a session."""
    return {process.pid for process in _running.copy()}


def end(process: subprocess.Popen[bytes]) -> None:
    """Kill a command and what it started. Any thread may call it."""
    if process.returncode is None:  # it has not been reaped, so the group is still its own
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


@atexit.register
def _end_all() -> None:
    for process in _running.copy():
        end(process)
