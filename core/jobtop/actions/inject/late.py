"""Installs the hook in a CPython 3.9 or newer that was started without it."""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from signal import SIGURG
from typing import Annotated, Literal

import msgspec

from jobtop import hooks
from jobtop.actions.inject.bootstrap import Bootstrap
from jobtop.actions.inject.pending_call import PendingCall
from jobtop.actions.inject.remote_exec import RemoteExec
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.process.cpython import UnprovenError, examine
from jobtop.sources.process.elf import Memory
from jobtop.sources.process.gc_hook import find_hook

HOW = "jobtop's hook, which is added to it first"
WARNING = "this runs code in the job, and a SIGTERM or Ctrl-C that arrives at that instant can be lost"
WAY_OUT = "start it with `jobtop run -- COMMAND`, or have it load what `jobtop gc --hook python` prints"
UNREACHED = "its main thread has not run Python code meanwhile, so nothing was done"

POLL_SECONDS = 0.002
RETRY_SECONDS = 0.5  # for a text that has begun to show its pipe

OBSTACLES = {
    "": "has no descriptor to spare for a hook, or no /proc",
    "signal": "already uses SIGURG, which the hook needs",
    "wakeup": "takes every signal for its own through signal.set_wakeup_fd, so the hook cannot be woken",
    "thread": "runs Python on a thread that is not its first",
}


class Report(msgspec.Struct, frozen=True):
    """What hooks/late.py says that it did."""

    obstacle: Literal["", "signal", "wakeup", "thread"]  # to installing the hook
    collected: bool = False
    cuda_freed: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)] | None = None


def check(proc: TargetProcess) -> Literal["late-hook", "remote-exec"]:
    """The method that fits, or a refusal with the reason and the way out. It changes nothing."""

    def look() -> bool:
        with _opened(proc, os.O_RDONLY) as (_, sender):
            return isinstance(sender, RemoteExec)

    return "remote-exec" if proc.read(look) else "late-hook"


def has_handler(proc: TargetProcess) -> bool:
    return proc.credentials.catches(SIGURG) or proc.credentials.ignores(SIGURG)


class Installation:
    """Installs the hook, and collects too if asked to, which then takes no signal.

    It has a thread of its own, since reading another process's memory can block.
    """

    def __init__(
        self, proc: TargetProcess, seconds: float, collect: bool = False, cuda: bool = False
    ) -> None:
        self._proc, self._deadline = proc, time.monotonic() + seconds
        hook = hooks.FILES["python"].read_text()
        call = f"install({hook!r}, {has_handler(proc)}, {collect}, {cuda}, REPLY)"
        self._code = f"{hooks.LATE.read_text()}\n{call}\n".encode()
        self._result: Report | RefusedError | OSError | None = None
        self._bootstrap: Bootstrap | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="late hook", daemon=True).start()

    def poll(self) -> Report | None:
        """The report, or None until there is one. Raises RefusedError or ProcessLookupError."""
        if isinstance(self._result, (RefusedError, OSError)):
            self._proc.check_alive()
            if isinstance(self._result, RefusedError):
                raise self._result
            raise RefusedError(f"{self._proc} changed while jobtop was adding its hook; try again")
        return self._result

    @property
    def begun(self) -> bool:
        return bool(self._bootstrap and self._bootstrap.sent)

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        try:
            with _opened(self._proc, os.O_RDWR) as (memory, sender), contextlib.closing(sender):
                # Only who may read the memory can hold this lock.
                fcntl.flock(memory.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if find_hook(self._proc.pid, self._proc.credentials, self._proc.procfs.root):
                    self._result = Report("")
                while self._result is None and self._wait():
                    self._result = self._attempt(sender)
        except BlockingIOError:
            self._result = RefusedError(
                f"another jobtop is adding a hook to {self._proc}; try again in a moment"
            )
        except (RefusedError, OSError) as error:
            self._result = error

    def _wait(self) -> bool:
        """Wait a little, and tell whether to go on."""
        return not self._closed.wait(POLL_SECONDS)

    def _attempt(self, sender: PendingCall | RemoteExec) -> Report | None:
        self._bootstrap = Bootstrap(self._proc, self._code, self._deadline - time.monotonic())
        with contextlib.closing(self._bootstrap) as bootstrap:
            sender.send(bootstrap.text(sender.as_script))
            while self._wait() and not sender.is_taken():
                continue
            given_up = time.monotonic() + RETRY_SECONDS
            while not bootstrap.sent and time.monotonic() < given_up and self._wait():
                bootstrap.send()
            reply = None
            while bootstrap.sent and reply is None and self._wait():
                reply = bootstrap.reply()
        try:
            return msgspec.json.decode(reply or b"", type=Report)
        except (msgspec.DecodeError, UnicodeDecodeError):  # it was a bad moment, or jobtop was too slow
            self._bootstrap = None
            self._closed.wait(RETRY_SECONDS / 5)
            return None


@contextlib.contextmanager
def _opened(proc: TargetProcess, mode: int) -> Iterator[tuple[Memory, PendingCall | RemoteExec]]:
    try:
        with examine(proc.procfs, proc.id, mode) as (memory, queue):
            yield memory, PendingCall(proc, memory, queue) if queue else RemoteExec(proc)
    except UnprovenError as reason:
        raise RefusedError(f"{proc} has no hook, and {reason}; {reason.way_out or WAY_OUT}") from None
