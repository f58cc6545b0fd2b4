"""Calls the functions of one of jobtop's modules inside a running Python, through its hook's mailbox.

    with Session(route, path_of_module) as session:
        first = session.call("look", 0.1, answer=Look)
        second = session.call("look", 0.1, answer=Look, last=True)

The module's source is sent, so the job reads no file of jobtop's. It must suit CPython 3.8, and import
nothing of jobtop's. Each call runs on the job's main thread, which it holds up, so keep calls short. The
module's globals last until the call marked `last`. An exception of the module's never reaches the job. One
from the job's signal handlers does, and can come at any line, so the module must not catch broadly.
"""

import contextlib
import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from jobtop import hooks
from jobtop.actions.inject import Route, late
from jobtop.actions.inject.planning import check_mailbox
from jobtop.actions.inject.target_process import TargetProcess, refuse_if_denied
from jobtop.actions.inject.trigger import POLL_SECONDS, Trigger
from jobtop.errors import RefusedError
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.gc_hook import Advertisement, Hook, find_hook
from jobtop.units import MIB

TIMEOUT = 5.0
MAX_ANSWER = 16 * MIB

T = TypeVar("T")


class PendingError(Exception):
    """The process has not answered in time. The text says why, and goes after the process's name."""


class _Answer(msgspec.Struct, Generic[T]):
    value: T | msgspec.UnsetType = msgspec.UNSET
    error: str = "it gave no answer"


class Session:
    """A series of calls into one module in one process, which no other jobtop can come between."""

    def __init__(self, route: Route, module: Path) -> None:
        self._route, self._module, self._id = route, module, secrets.token_hex(8)
        self._mailbox: int | None = None
        self._loaded = False

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        if self._mailbox is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._mailbox, 0)  # takes back a request that has not begun
            os.close(self._mailbox)
            self._mailbox = None

    def call(
        self, function: str, *arguments: object, answer: type[T], timeout: float = TIMEOUT, last: bool = False
    ) -> T:
        """Call a function with arguments that JSON can hold, and check what it returns against `answer`.

        The first call installs the hook, if the route is a late one. Raises PendingError, after which the
        session is of no more use, RefusedError, or ProcessLookupError if the process has ended.
        """
        deadline = time.monotonic() + timeout
        with self._errors():
            proc = TargetProcess(Procfs(), self._route.process)
            if self._mailbox is None:
                self._hook = self._find_hook(proc, deadline)
                self._mailbox = self._lock_mailbox(proc, deadline)
            request = {
                "id": secrets.token_hex(8),
                "session": self._id,
                "file": f"<jobtop {self._module.name}>",
                "source": None if self._loaded else self._module.read_text(encoding="utf-8"),
                "function": function,
                "arguments": msgspec.json.decode(msgspec.json.encode(arguments)),
                "last": last,
            }
            code = f"# {request['id']}\n{hooks.RUNNER.read_text()}\nserve(MAILBOX, KEPT, {request!a})\n\0"
            os.ftruncate(self._mailbox, 0)
            os.pwrite(self._mailbox, code.encode(), 0)
            text = self._wait(proc, self._mailbox, f"\0{request['id']}".encode(), deadline)
        self._loaded = not last
        try:
            reply = msgspec.json.decode(text, type=_Answer[answer])  # type: ignore[valid-type]
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise RefusedError(f"{proc} gave an answer that cannot be read: {error}") from None
        if reply.value is msgspec.UNSET:
            raise RefusedError(f"jobtop's code failed in {proc}, which runs on: {reply.error}")
        return reply.value

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with refuse_if_denied(self._route.process):
                yield
        except FileNotFoundError:
            raise ProcessLookupError(self._route.process.pid) from None

    def _find_hook(self, proc: TargetProcess, deadline: float) -> Hook:
        if found := find_hook(proc.pid, proc.credentials, proc.procfs.root):
            return found[0]
        if not self._route.late:
            raise RefusedError(f"{proc} no longer has a hook")
        with contextlib.closing(late.Installation(proc, deadline - time.monotonic())) as installation:
            while not (report := installation.poll()):
                if time.monotonic() >= deadline:
                    raise PendingError(
                        "it is still adding the hook" if installation.begun else late.UNREACHED
                    )
                time.sleep(POLL_SECONDS)
        if found := find_hook(proc.pid, proc.credentials, proc.procfs.root):
            return found[0]
        raise RefusedError(f"{proc} {late.OBSTACLES[report.obstacle]}")

    def _advert(self, proc: TargetProcess) -> Advertisement:
        advert = self._hook.read()
        proc.check_alive()
        if not advert:
            raise RefusedError(f"the hook of {proc} went away before it answered")
        return advert

    def _lock_mailbox(self, proc: TargetProcess, deadline: float) -> int:
        check_mailbox(proc, advert := self._advert(proc))
        try:
            mailbox = self._hook.open_mailbox(advert)
        except FileNotFoundError:
            raise RefusedError(f"{proc} has closed its hook's mailbox, so it cannot be asked") from None
        with contextlib.ExitStack() as opened:
            opened.callback(os.close, mailbox)
            proc.check_alive()
            while time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(mailbox, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    opened.pop_all()
                    return mailbox
                time.sleep(POLL_SECONDS)
        raise RefusedError(f"another jobtop is looking inside {proc}; try again when it has finished")

    def _wait(self, proc: TargetProcess, mailbox: int, start: bytes, deadline: float) -> bytes:
        before = self._advert(proc)
        trigger = Trigger(proc, self._hook, before, b"r", lambda now: now.runs != before.runs)
        with contextlib.closing(trigger):
            while True:
                if os.pread(mailbox, len(start), 0) == start:
                    size = min(os.fstat(mailbox).st_size, MAX_ANSWER)
                    text, whole, _ = os.pread(mailbox, size, len(start)).partition(b"\0")
                    if whole:
                        return text
                advert = self._advert(proc)
                if time.monotonic() >= deadline:
                    break
                time.sleep(POLL_SECONDS)
        if advert.runs != before.runs:
            raise PendingError("it has begun to answer, but has not finished")
        if TargetProcess(proc.procfs, proc.id).stopped:
            raise PendingError("it is stopped, and cannot answer until it is continued")
        raise PendingError(
            "its main thread never reached a safe point, as in native code or a wait for threads"
        )
