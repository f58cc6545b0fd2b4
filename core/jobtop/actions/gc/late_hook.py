"""Collects in a CPython 3.9 or newer that has no hook, while it installs one."""

from jobtop.actions.gc import hook
from jobtop.actions.gc.method import TIMEOUT, Answer, PendingRequest, target_of
from jobtop.actions.gc.outcome import Target
from jobtop.actions.inject import late
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError


def offer(proc: TargetProcess) -> Target | None:
    return target_of(proc, late.check(proc), late.HOW, warning=late.WARNING) if proc.is_python else None


def ask(proc: TargetProcess, target: Target, cuda: bool) -> PendingRequest:
    if hook.offer(proc):  # another jobtop has added it since the plan was made
        return hook.ask(proc, target, cuda)
    if not offer(proc):
        raise RefusedError(f"{proc} is no longer a Python")
    request = _Request(proc, target, cuda)
    return PendingRequest(request.poll, late.UNREACHED, close=request.close, unsent=request.unsent)


class _Request:
    def __init__(self, proc: TargetProcess, target: Target, cuda: bool) -> None:
        self._proc, self._target, self._cuda = proc, target, cuda
        self._installation = late.Installation(proc, TIMEOUT, collect=True, cuda=cuda)
        self._through_hook: PendingRequest | None = None

    def poll(self) -> Answer | None:
        if self._through_hook:
            return self._through_hook.poll()
        try:
            if not (report := self._installation.poll()):
                return None
            if report.collected:
                return Answer(cuda_freed=report.cuda_freed)
            if not hook.offer(self._proc):
                return Answer(failure=f"{self._proc} {late.OBSTACLES[report.obstacle]}")
            # It was a bad moment to collect, and the hook can wait for a better one.
            self._through_hook = hook.ask(self._proc, self._target, self._cuda)
        except RefusedError as refusal:
            return Answer(failure=str(refusal))
        return None

    def unsent(self) -> str | None:
        if self._through_hook:
            return self._through_hook.unsent() or self._through_hook.late
        return hook.STILL_COLLECTING if self._installation.begun else None

    def close(self) -> None:
        self._installation.close()
        if self._through_hook:
            self._through_hook.close()
