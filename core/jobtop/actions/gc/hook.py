"""Python and Julia with jobtop's hook: one byte down the pipe that the hook advertises."""

import contextlib
import threading
from signal import SIGURG

from jobtop.actions.gc.outcome import Target
from jobtop.actions.gc.target_process import Answer, Asked, TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.process.gc_hook import Advert, Hook, find_hook
from jobtop.sources.process.main_thread import MainThread

LOOK_EVERY = 0.004  # seconds

_LATE = {
    "Python": "it has not finished; a long call holds a collection up until it returns",
    "Julia": "it has not finished; a loop with no safepoint holds a collection up until it ends",
}


def offer(subject: TargetProcess) -> Target | None:
    found = find_hook(subject.pid, subject.credentials, subject.procfs.root)
    return subject.target("hook", f"jobtop's {found[1].runtime} hook") if found else None


def ask(subject: TargetProcess, target: Target, cuda: bool) -> Asked:
    found = find_hook(subject.pid, subject.credentials, subject.procfs.root)
    if not found:
        raise RefusedError(f"{subject} no longer has a hook")
    request = _Request(subject, *found, b"c" if cuda else b"g")
    return Asked(request.poll, _LATE[found[1].runtime], close=request.close, unsent=request.unsent)


class _Request:
    """Writes to the hook from a thread of its own, since a look at another process's stack can block."""

    def __init__(self, subject: TargetProcess, hook: Hook, before: Advert, byte: bytes) -> None:
        self._subject, self._hook, self._before, self._byte = subject, hook, before, byte
        self._sent_at: int | None = None  # the hook's count of deferred requests, when this was last sent
        self._closed = threading.Event()
        try:
            trigger = hook.open_trigger(before)
        except FileNotFoundError:
            raise RefusedError(f"{subject} has closed its hook's pipe, so it cannot be asked") from None
        threading.Thread(target=self._send, args=(trigger,), name="gc request", daemon=True).start()

    def poll(self) -> Answer | None:
        advert = self._hook.read()
        # One that had started before the request is not the answer to it.
        if advert and advert.finished > self._before.started:
            return Answer(advert.seconds, advert.cuda_freed)
        return None

    def unsent(self) -> str | None:
        advert = self._hook.read()
        if not advert:
            return "its hook went away before it answered"
        if advert.started == self._before.started and advert.deferred != self._sent_at:
            return "its main thread did not come round, so it has not collected; try again when it is at work"
        if advert.runtime == "Python" and advert.started > advert.finished:
            return "it is still collecting; its heap is large, or a finalizer is waiting for something"
        return None

    def close(self) -> None:
        self._closed.set()

    def _send(self, trigger: int) -> None:
        main_thread = MainThread(self._subject.procfs, self._subject.pid)
        with open(trigger, "wb", buffering=0) as pipe, contextlib.suppress(OSError):
            self._subject.check_alive()
            while (advert := self._hook.read()) and advert.started == self._before.started:
                moment = None
                if advert.deferred != self._sent_at:
                    moment = "running" if advert.runtime == "Julia" else main_thread.moment_for(SIGURG)
                if moment:
                    if self._closed.is_set():
                        return
                    pipe.write(self._byte + b"w" * (moment == "waiting"))  # a full pipe holds requests enough
                    self._sent_at = advert.deferred
                if self._closed.wait(LOOK_EVERY):
                    return
