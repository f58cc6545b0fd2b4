"""Keeps jobtop alive until each action that was confirmed has been carried through."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from jobtop.actions.base import Plan

# Those that end a process, such as Slurm's SIGUSR1 or a login node's SIGXCPU. A fault cannot be put off.
EXIT_SIGNALS = signal.valid_signals() - {
    signal.Signals[f"SIG{name}"]
    for name in "KILL STOP TSTP TTIN TTOU CONT CHLD URG WINCH PIPE XFSZ SEGV BUS FPE ILL".split()  # noqa: SIM905
}
HUNG_SECONDS = 120  # past its grace period; an action on a dead mount must not hold jobtop for ever

_confirmed: set["Confirmed"] = set()
_put_off: list[int] = []


class Confirmed:
    """An action, from the moment of consent until `end`, which any thread may call."""

    def __init__(self, plan: Plan[Any]) -> None:
        self.action = plan.action
        self.deadline = time.monotonic() + getattr(plan, "grace", 0) + HUNG_SECONDS
        self.ended = threading.Event()
        self.say: Callable[[str], None] | None = None  # set once jobtop is only waiting for this
        _confirmed.add(self)

    def end(self, summary: str = "") -> None:
        if self.say and summary:
            self.say(summary)
        _confirmed.discard(self)
        self.ended.set()
        if _put_off and not under_way():
            number, _put_off[:] = _put_off[0], []
            os.kill(os.getpid(), number)


def under_way() -> list[Confirmed]:
    return [action for action in _confirmed.copy() if time.monotonic() < action.deadline]


@contextlib.contextmanager
def finishing(say: Callable[[str], None] = lambda line: None) -> Iterator[None]:
    """While an action is under way, neither a signal nor the end of this block gets past it.

    The signal takes effect afterwards, and SIGTSTP is ignored throughout. Only the main thread may enter it.
    """

    def explain(action: Confirmed) -> None:
        if not action.say:
            action.say = say
            say(f"finishing the {action.action} first; `kill -9 {os.getpid()}` would abandon it")

    def receive(number: int, _: object) -> None:
        if actions := under_way():
            _put_off.append(number)
            explain(actions[0])
        if not under_way():  # asked again, since the last one may have ended just now
            signal.signal(number, before[number])
            signal.raise_signal(number)

    handlers = {number: signal.getsignal(number) for number in EXIT_SIGNALS}
    before: dict[int, Any] = {
        number: handler for number, handler in handlers.items() if handler not in (None, signal.SIG_IGN)
    }
    for number in before:
        signal.signal(number, receive)
    # Ctrl-Z would hold back the SIGKILL, and could leave the targets stopped.
    before[signal.SIGTSTP] = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    try:
        yield
    finally:
        for action in under_way():
            explain(action)
            action.ended.wait(min(action.deadline - time.monotonic(), threading.TIMEOUT_MAX))
        for number, handler in before.items():
            signal.signal(number, handler)
