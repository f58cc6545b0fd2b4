"""Collects in a Python or Julia that has jobtop's hook."""

from jobtop.actions.gc.method import Answer, PendingRequest, target_of
from jobtop.actions.gc.outcome import Target
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.actions.inject.trigger import Trigger
from jobtop.errors import RefusedError
from jobtop.sources.process.gc_hook import Advertisement, Hook, find_hook

STILL_COLLECTING = "it is still collecting; its heap is large, or a finalizer is waiting for something"
_LATE = {
    "Python": "it has not finished; a long call holds a collection up until it returns",
    "Julia": "it has not finished; a loop with no safepoint holds a collection up until it ends",
}


def offer(proc: TargetProcess) -> Target | None:
    found = find_hook(proc.pid, proc.credentials, proc.procfs.root)
    return target_of(proc, "hook", f"jobtop's {found[1].runtime} hook") if found else None


def ask(proc: TargetProcess, target: Target, cuda: bool) -> PendingRequest:
    found = find_hook(proc.pid, proc.credentials, proc.procfs.root)
    if not found:
        raise RefusedError(f"{proc} no longer has a hook")
    request = _Request(proc, *found, b"c" if cuda else b"g")
    return PendingRequest(request.poll, _LATE[found[1].runtime], close=request.close, unsent=request.unsent)


class _Request:
    def __init__(self, proc: TargetProcess, hook: Hook, before: Advertisement, byte: bytes) -> None:
        self._hook, self._before = hook, before
        self._trigger = Trigger(proc, hook, before, byte, lambda advert: advert.started != before.started)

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
        if advert.started == self._before.started and self._trigger.is_due(advert):
            return "its main thread never reached a safe point, so it has not collected; try when it is busy"
        if advert.runtime == "Python" and advert.started > advert.finished:
            return STILL_COLLECTING
        return None

    def close(self) -> None:
        self._trigger.close()
