"""Collects in a Python or Julia that has jobtop's hook, by writing to the pipe that the hook advertises."""

import contextlib
import threading
from signal import SIGURG

from jobtop.actions.gc.outcome import Target
from jobtop.actions.gc.target_process import Answer, PendingRequest, TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.process.gc_hook import Advertisement, Hook, find_hook
from jobtop.sources.process.main_thread import MainThread

POLL_SECONDS = 0.004  # seconds

_LATE = {
    "Python": "it has not finished; a long call holds a collection up until it returns",
    "Julia": "it has not finished; a loop with no safepoint holds a collection up until it ends",
}


def offer(proc: TargetProcess) -> Target | None:
    found = find_hook(proc.pid, proc.credentials, proc.procfs.root)
    return proc.target("hook", f"jobtop's {found[1].runtime} hook") if found else None


def ask(proc: TargetProcess, target: Target, cuda: bool) -> PendingRequest:
    found = find_hook(proc.pid, proc.credentials, proc.procfs.root)
    if not found:
        raise RefusedError(f"{proc} no longer has a hook")
    request = _Request(proc, *found, b"c" if cuda else b"g")
    return PendingRequest(request.poll, _LATE[found[1].runtime], close=request.close, unsent=request.unsent)


class _Request:
    """Writes to the hook from a thread of its own, since reading another process's stack can block."""

    def __init__(self, proc: TargetProcess, hook: Hook, before: Advertisement, byte: bytes) -> None:
        self._proc, self._hook, self._before, self._byte = proc, hook, before, byte
        self._sent_at: int | None = None  # the hook's count of deferred requests, when this was last sent
        self._closed = threading.Event()
        try:
            trigger = hook.open_trigger(before)
        except FileNotFoundError:
            raise RefusedError(f"{proc} has closed its hook's pipe, so it cannot be asked") from None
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
            return "its main thread never reached a safe point, so it has not collected; try when it is busy"
        if advert.runtime == "Python" and advert.started > advert.finished:
            return "it is still collecting; its heap is large, or a finalizer is waiting for something"
        return None

    def close(self) -> None:
        self._closed.set()

    def _send(self, trigger: int) -> None:
        main_thread = MainThread(self._proc.procfs, self._proc.pid)
        with open(trigger, "wb", buffering=0) as pipe, contextlib.suppress(OSError):
            self._proc.check_alive()
            while (advert := self._hook.read()) and advert.started == self._before.started:
                moment = None
                if advert.deferred != self._sent_at:
                    moment = "running" if advert.runtime == "Julia" else main_thread.moment_for(SIGURG)
                if moment:
                    if self._closed.is_set():
                        return
                    pipe.write(self._byte + b"w" * (moment == "waiting"))  # a full pipe holds requests enough
                    self._sent_at = advert.deferred
                if self._closed.wait(POLL_SECONDS):
                    return
