"""Keeps jobtop alive until every confirmed action has finished."""

import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from jobtop.actions.base import Plan
from jobtop.text import printable

# The signals that end a process, such as Slurm's SIGUSR1 or a login node's SIGXCPU. A fault cannot wait.
EXIT_SIGNALS = signal.valid_signals() - {
    signal.Signals[f"SIG{name}"]
    for name in "KILL STOP TSTP TTIN TTOU CONT CHLD URG WINCH PIPE XFSZ SEGV BUS FPE ILL".split()  # noqa: SIM905
}
HUNG_SECONDS = 120  # past its grace period; an action on a dead mount must not hold jobtop for ever

_confirmed: set["Confirmed"] = set()
_deferred_signals: list[int] = []


class Confirmed:
    """An action in progress, from its confirmation until `end`, which any thread may call."""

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
        if _deferred_signals and not under_way():
            number, _deferred_signals[:] = _deferred_signals[0], []
            os.kill(os.getpid(), number)


def under_way() -> list[Confirmed]:
    return [action for action in _confirmed.copy() if time.monotonic() < action.deadline]


@contextlib.contextmanager
def finishing(say: Callable[[str], None] = lambda line: None) -> Iterator[None]:
    """Defers exit signals, and the end of the block, until no action is in progress.

    A signal takes effect afterwards, and SIGTSTP is ignored throughout. Only the main thread may enter it.
    """

    def explain(action: Confirmed) -> None:
        if not action.say:
            action.say = say
            say(f"finishing the {action.action} first; `kill -9 {os.getpid()}` would abandon it")

    def receive(number: int, _: object) -> None:
        if actions := under_way():
            _deferred_signals.append(number)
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


@contextlib.contextmanager
def uninterrupted(plan: Plan[Any]) -> Iterator[None]:
    """The block in which a command applies a confirmed plan. A signal that would end jobtop waits for it."""
    with finishing(print_notice):
        confirmed = Confirmed(plan)
        try:
            yield
        finally:
            confirmed.end()


def print_notice(line: str) -> None:
    """Print on standard error, unless that would block: a stalled terminal must not hold up a kill."""
    with contextlib.suppress(OSError):
        if select.select([], [2], [], 0)[1]:
            os.write(2, f"jobtop: {printable(line)}\n".encode(errors="replace"))
