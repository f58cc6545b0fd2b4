"""Runs py-spy, never in a way that stops the process, and ends one that does not answer."""

import functools
import os
import shutil
import subprocess
import sys

import msgspec
from msgspec import Struct

from jobtop.background import in_time
from jobtop.masking import mask_text
from jobtop.sources import commands
from jobtop.sources.linux.procfs import read_file

STACK_SECONDS = 5
KILL_SECONDS = 1
MISSING = "py-spy is not installed; `pip install py-spy` builds it where it has no wheel, given Rust"

_stuck: set[int] = set()  # the pids whose py-spy has been killed and has not ended yet


class StackError(Exception):
    """Why there is no stack to show."""


class DeniedError(StackError):
    """The kernel does not let py-spy read the process."""


class Variable(Struct, frozen=True):
    name: str
    repr: str | None = None


class DumpedFrame(Struct, frozen=True):
    name: str
    filename: str
    line: int
    locals: tuple[Variable, ...] | None = None


class DumpedThread(Struct, frozen=True):
    """One thread, as py-spy's JSON has it. Nothing in it is masked."""

    thread_id: int
    frames: tuple[DumpedFrame, ...]  # the innermost first
    thread_name: str | None = None
    os_thread_id: int | None = None  # known from Python 3.11 on
    active: bool = False
    owns_gil: bool = False


def find_py_spy() -> str | None:
    """The py-spy that was installed with jobtop, whose folder pipx and sudo leave off PATH; or else any."""
    return _installed() or shutil.which("py-spy")


@functools.cache
def _installed() -> str | None:
    if beside := shutil.which("py-spy", path=os.path.dirname(sys.executable)):
        return beside
    from importlib import metadata

    try:  # `pip install --user` and `--prefix` put it elsewhere
        files = metadata.files("py-spy") or ()
    except metadata.PackageNotFoundError:
        return None
    return next((shutil.which(str(file.locate())) for file in files if file.name == "py-spy"), None)


def yama_scope() -> int:
    try:
        return int(read_file("/proc/sys/kernel/yama/ptrace_scope"))
    except (OSError, ValueError):
        return 0


def why_denied() -> str:
    """Why the kernel refuses py-spy a process whose files jobtop may read, with the way out."""
    scope, hook = yama_scope(), "start the job with `jobtop run`"
    if not scope or (scope < 3 and os.geteuid() == 0):
        return f"the kernel forbids reading its memory; a container needs CAP_SYS_PTRACE, or {hook}"
    root = "run jobtop as root, or " if scope < 3 else ""
    return f"Yama forbids reading a process's memory (kernel.yama.ptrace_scope is {scope}); {root}{hook}"


def dump(pid: int, *, with_locals: bool = False) -> tuple[DumpedThread, ...]:
    """The threads of a Python process, the newest first. Raises StackError."""
    if not (py_spy := find_py_spy()):
        raise StackError(MISSING)
    # One that is stuck in the kernel outlives SIGKILL, and the next would only join it there.
    if pid in _stuck:
        raise StackError("py-spy failed: the last one is still stuck")
    command = [py_spy, "dump", "--nonblocking", "--json", "--full-filenames", "--pid", str(pid)]
    command += ["--locals"] * with_locals
    try:
        output = in_time(STACK_SECONDS + KILL_SECONDS, lambda: _run(command, pid))
        return msgspec.json.decode(output, type=tuple[DumpedThread, ...])
    except OSError as error:
        raise StackError(f"py-spy failed: {error.strerror or 'no answer in time'}") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise StackError("py-spy failed: its output is not the JSON of a dump") from None


def _run(command: list[str], pid: int) -> bytes:
    with commands.started(command) as spy:
        try:
            output, errors = spy.communicate(timeout=STACK_SECONDS)
        except subprocess.TimeoutExpired:
            _stuck.add(pid)
            commands.end(spy)
            spy.wait()
            _stuck.discard(pid)
            raise TimeoutError from None
    if spy.returncode or not output:  # `jobtop run` reaps every child, and then the status is lost
        message = errors.decode(errors="replace").strip()
        reason = mask_text(message.partition("\n")[0].removeprefix("Error: ")[:200])
        is_denied = "permission denied" in message.lower() or "not permitted" in message
        raise (DeniedError if is_denied else StackError)(f"py-spy failed: {reason}")
    return output
