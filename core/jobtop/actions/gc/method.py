"""What each method of collecting gives back: a target when planned, and a request under way when applied."""

from collections.abc import Callable
from typing import NamedTuple

from jobtop.actions.gc.outcome import Method, Target
from jobtop.actions.inject.target_process import TargetProcess

TIMEOUT = 5.0


class Answer(NamedTuple):
    """A process's answer to a request."""

    seconds: float | None = None
    cuda_freed: int | None = None
    failure: str | None = None


class PendingRequest(NamedTuple):
    """A request that is under way."""

    poll: Callable[[], Answer | None]
    late: str  # why there may be no answer yet
    timeout: float = TIMEOUT  # seconds to wait for the answer
    settling: float = 0.0  # seconds after it in which memory may begin to fall
    close: Callable[[], None] = lambda: None
    unsent: Callable[[], str | None] = lambda: None  # a more exact reason than `late`, if known


def target_of(
    proc: TargetProcess, way: Method, how: str, signal: int | None = None, warning: str | None = None
) -> Target:
    return Target(proc.id, proc.name, way, how, signal, warning)
