"""Wakes a hook by writing to the pipe that it advertises, at a moment when that harms nothing."""

import contextlib
import threading
import time
from collections.abc import Callable
from signal import SIGURG

from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.process.gc_hook import Advertisement, Hook
from jobtop.sources.process.main_thread import MainThread

POLL_SECONDS = 0.004
# A thread that was running when the signal came may begin a long wait before it runs the request.
RESEND_SECONDS = 0.5


class Trigger:
    """Sends one request until the hook has `taken` it.

    It has a thread of its own, since reading another process's stack can block.
    """

    def __init__(
        self,
        proc: TargetProcess,
        hook: Hook,
        advert: Advertisement,
        byte: bytes,
        taken: Callable[[Advertisement], bool],
    ) -> None:
        self._proc, self._hook, self._byte, self._taken = proc, hook, byte, taken
        self._sent_at: int | None = None  # the hook's count of deferred requests, when this was last sent
        self._closed = threading.Event()
        try:
            pipe = hook.open_trigger(advert)
        except FileNotFoundError:
            raise RefusedError(f"{proc} has closed its hook's pipe, so it cannot be asked") from None
        threading.Thread(target=self._send, args=(pipe,), name="hook request", daemon=True).start()

    def is_due(self, advert: Advertisement) -> bool:
        """Whether the request is yet to be sent, or must be sent again."""
        return advert.deferred != self._sent_at

    def close(self) -> None:
        self._closed.set()

    def _send(self, descriptor: int) -> None:
        main_thread = MainThread(self._proc.procfs, self._proc.pid)
        again = 0.0
        with open(descriptor, "wb", buffering=0) as pipe, contextlib.suppress(OSError):
            self._proc.check_alive()
            while (advert := self._hook.read()) and not self._taken(advert):
                moment = None
                if self.is_due(advert):
                    moment = "running" if advert.runtime == "Julia" else main_thread.moment_for(SIGURG)
                elif advert.runtime == "Python" and time.monotonic() >= again:
                    moment = "waiting" if main_thread.moment_for(SIGURG) == "waiting" else None
                if moment:
                    if self._closed.is_set():
                        return
                    pipe.write(self._byte + b"w" * (moment == "waiting"))  # a full pipe holds requests enough
                    self._sent_at, again = advert.deferred, time.monotonic() + RESEND_SECONDS
                if self._closed.wait(POLL_SECONDS):
                    return
