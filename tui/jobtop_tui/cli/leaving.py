"""What a command or the screen does when it is told to end during a kill or a reset."""

import contextlib
import os
import select
from collections.abc import Iterator
from typing import Any

from jobtop.actions.base import Plan
from jobtop.actions.finishing import Confirmed, finishing
from jobtop.text import printable


@contextlib.contextmanager
def carrying_through(plan: Plan[Any]) -> Iterator[None]:
    """A command applies a confirmed plan in this. A signal that would end it waits for the block's end."""
    with finishing(say):
        confirmed = Confirmed(plan)
        try:
            yield
        finally:
            confirmed.end()


def say(line: str) -> None:
    """Print on standard error, unless that would block: a stalled terminal must not hold up a kill."""
    with contextlib.suppress(OSError):
        if select.select([], [2], [], 0)[1]:
            os.write(2, f"jobtop: {printable(line)}\n".encode(errors="replace"))
