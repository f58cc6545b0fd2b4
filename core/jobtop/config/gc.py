"""The `[gc]` table: the budget for automatic collections, and the programs that collect on a signal."""

import re
import signal
from typing import Annotated

from msgspec import Meta

from jobtop.config.values import Section
from jobtop.errors import BadInputError


def parse_signal(text: str) -> int:
    """The number of `USR1`, `sigusr1`, `RTMIN+2` or `10`."""
    name = text.strip().upper().removeprefix("SIG")
    number: int | None = signal.Signals.__members__.get(f"SIG{name}")
    if match := re.fullmatch(r"(RTMIN\+)?([0-9]{1,2})", name):
        number = int(match[2]) + (signal.SIGRTMIN if match[1] else 0)
    if number is None or number not in signal.valid_signals():
        raise BadInputError(f"{text!r} is not a signal; write it like USR1")
    return int(number)


class SignalRule(Section, frozen=True):
    command: Annotated[str, Meta(min_length=1, description="Part of a command line; * matches anything.")]
    signal: Annotated[str, Meta(description="The signal on which that program collects, such as USR1.")]

    def __post_init__(self) -> None:
        parse_signal(self.signal)


class GcConfig(Section, frozen=True):
    auto_percent: Annotated[
        float, Meta(gt=0, le=100, description="The most wall time that automatic collections may take.")
    ] = 2.0
    rules: Annotated[
        tuple[SignalRule, ...], Meta(description="Programs that collect on a signal of their own.")
    ] = ()
