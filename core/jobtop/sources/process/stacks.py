"""Asks py-spy for a Python's stacks, and ends a py-spy that does not answer."""

import atexit
import contextlib
import os
import shutil
import signal
import subprocess

from jobtop.background import in_time
from jobtop.masking import mask_text

STACK_SECONDS = 5
KILL_SECONDS = 1

_running: set[subprocess.Popen[str]] = set()
_stuck: set[int] = set()  # the pids whose py-spy has been killed and has not ended yet


class StackError(Exception):
    """Why there is no stack to show."""


def python_stack(pid: int) -> str:
    if not (py_spy := shutil.which("py-spy")):
        raise StackError("install py-spy to see it")
    # One that is stuck in the kernel outlives SIGKILL, and the next would only join it there.
    if pid in _stuck:
        raise StackError("py-spy failed: the last one is still stuck")
    try:
        dump = in_time(STACK_SECONDS + KILL_SECONDS, lambda: _dump(py_spy, pid))
    except OSError as error:
        raise StackError(f"py-spy failed: {error.strerror or 'no answer in time'}") from None
    # Its heading repeats the command line, and a thread's name is free text.
    threads = "".join(dump.rpartition("\nPython v")[2].partition("Thread ")[1:]).rstrip()
    return "\n".join(mask_text(line) if not line.startswith(" ") else line for line in threads.split("\n"))


def _dump(py_spy: str, pid: int) -> str:
    with subprocess.Popen(
        [py_spy, "dump", "--nonblocking", "--pid", str(pid)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,  # so that all of it can be ended, if it is a wrapper
    ) as spy:
        _running.add(spy)
        try:
            output, errors = spy.communicate(timeout=STACK_SECONDS)
        except subprocess.TimeoutExpired:
            _stuck.add(pid)
            _end(spy)
            spy.wait()
            _stuck.discard(pid)
            raise TimeoutError from None
        finally:
            _running.discard(spy)
    if spy.returncode:
        reason = errors.strip().partition("\n")[0]
        raise StackError(f"py-spy failed: {mask_text(reason)}")
    return output


def _end(spy: subprocess.Popen[str]) -> None:
    if spy.returncode is None:  # it has not been reaped, so the group is still its own
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(spy.pid, signal.SIGKILL)


@atexit.register
def _end_all() -> None:
    for spy in _running.copy():
        _end(spy)
