"""Makes text from a process or a user safe to show."""

import shlex
import signal
from collections.abc import Iterable


def printable(text: str) -> str:
    """Replace whatever a terminal could act on: controls, direction marks and undecoded bytes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def command_line(command: Iterable[str]) -> str:
    """A command as someone would type it, for showing and never for running."""
    first, *rest = [*command] or [""]
    # A process that sets its own title puts the whole title in its first argument.
    return printable(" ".join([first, *map(shlex.quote, rest)]))


def signal_name(number: int) -> str:
    """The name of a signal: `SIGTERM`, or `signal 35` for one that has none."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def counted(count: int, noun: str) -> str:
    """A number with its noun: `1 process`, `3 processes`."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
