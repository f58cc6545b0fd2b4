"""What a command or the screen does when it is told to end during a kill or a reset."""

import contextlib
import os
import select

from jobtop.text import printable


def say(line: str) -> None:
    """Print on standard error, unless that would block: a stalled terminal must not hold up a kill."""
    with contextlib.suppress(OSError):
        if select.select([], [2], [], 0)[1]:
            os.write(2, f"jobtop: {printable(line)}\n".encode(errors="replace"))
