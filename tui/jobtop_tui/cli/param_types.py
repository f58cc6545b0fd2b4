"""The kinds of value that options and arguments take."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from jobtop.config.gc import parse_signal
from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId
from jobtop.units import parse_duration, parse_size

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class GivenPid(NamedTuple):
    """`PID` or `PID@START_TIME`, as typed."""

    pid: int
    start_time: float | None

    def find(self) -> ProcessId:
        from jobtop.sources.linux.procfs import Procfs

        return Procfs().find(self.pid, self.start_time)


def _parse_pid(text: str) -> GivenPid:
    match = re.fullmatch(r"\s*([0-9]{1,10})(?:@([0-9]{1,12}(?:\.[0-9]*)?))?\s*", text)
    if not match:
        raise BadInputError(f"{text!r} is not a pid; write PID or PID@START_TIME")
    return GivenPid(int(match[1]), float(match[2]) if match[2] else None)


def _parse_limit(text: str) -> int:
    if not 0 < (size := parse_size(text)) < math.inf:
        raise BadInputError(f"{text!r} is no limit; it must be more than 0")
    if text.strip().isdecimal() and size < 1_000_000:
        raise BadInputError(f"{text} would be bytes; add a unit, as in {size}M or {size}G")
    return size


class Parsed(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except BadInputError as error:
            self.fail(str(error), param, ctx)


class _Path(click.ParamType[str]):
    """A path that, unlike click's own, is not checked, since it may be on a hung mount."""

    name = "path"

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> "list[CompletionItem]":
        return click.Path().shell_complete(ctx, param, incomplete)


PID = Parsed("pid", _parse_pid)
SECONDS = Parsed("seconds", parse_duration)
LIMIT = Parsed("size", _parse_limit)
SIGNAL = Parsed("name", parse_signal)
PATH = _Path()
