"""The options that work before or after a subcommand, and the kinds of value that commands take."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click
from msgspec.structs import replace

from jobtop import config
from jobtop.errors import BadInputError
from jobtop.sample import ProcessId
from jobtop.sources.background import within
from jobtop.units import parse_duration, parse_size

if TYPE_CHECKING:
    from jobtop.live import LiveFeed

F = TypeVar("F", bound=Callable[..., Any])


class GivenPid(NamedTuple):
    """`PID` or `PID@START_TIME`, as typed."""

    pid: int
    start_time: float | None

    def find(self) -> ProcessId:
        from jobtop.sources.procfs import Procfs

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


PID = Parsed("pid", _parse_pid)
SECONDS = Parsed("seconds", parse_duration)


@dataclass
class Options:
    attach: GivenPid | None = None
    read_only: bool = False
    interval: float | None = None
    limit: int | None = None
    user: str | None = None
    metadata: tuple[str, ...] = ()
    ascii: bool = False
    hosts: tuple[str, ...] = ()
    via: str | None = None
    slurm_job: str | None = None
    remote_command: str | None = None
    given: set[str] = field(default_factory=set)

    @property
    def is_remote(self) -> bool:
        return not self.given.isdisjoint(REMOTE)

    def config(self) -> config.Config:
        loaded = config.load(read_only=self.read_only, interval=self.interval)
        for path in self.metadata:
            if within(1, partial(os.path.lexists, path)) is False:  # a hung mount is the watcher's to report
                raise BadInputError(f"--metadata {path}: no such file or folder")
        paths = (*map(os.path.abspath, self.metadata), *loaded.metadata.paths)
        return replace(loaded, metadata=replace(loaded.metadata, paths=paths))

    def feed(self) -> "LiveFeed":
        """This machine, as far as these options take it in."""
        from jobtop.live import LiveFeed, Scope

        attach = self.attach.find() if self.attach else None
        return LiveFeed(self.config(), Scope(attach=attach, limit=self.limit, user=self.user))


SHARED: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "attach": (("-p", "--attach"), {"type": PID, "help": "Only this process and its descendants."}),
    "limit": (
        ("--limit",),
        {"type": Parsed("size", _parse_limit), "help": "A memory limit for the attached tree."},
    ),
    "user": (("-u", "--user"), {"metavar": "NAME", "help": "Only this user's processes."}),
    "interval": (("--interval",), {"type": SECONDS, "help": "Time between samples.  [default: 1]"}),
    "metadata": (
        ("--metadata",),
        {"metavar": "PATH", "multiple": True, "help": "Watch job metadata files here."},
    ),
    "read_only": (("--read-only", "--readonly"), {"is_flag": True, "help": "Refuse every action."}),
    "ascii": (("--ascii",), {"is_flag": True, "help": "Draw with ASCII characters only."}),
    "hosts": (
        ("--host",),
        {"metavar": "A,B", "multiple": True, "help": "Other machines, such as gpu[01-64]."},
    ),
    "via": (("--via",), {"metavar": "COMMAND", "help": "The way in, such as 'kubectl exec -i {host} --'."}),
    "slurm_job": (("--slurm-job",), {"metavar": "ID", "help": "The nodes of this Slurm job."}),
    "remote_command": (
        ("--remote-command",),
        {"metavar": "COMMAND", "help": "How to start jobtop over there."},
    ),
}
VIEWING = ("attach", "limit", "user", "interval", "metadata")
REMOTE = ("hosts", "via", "slurm_job", "remote_command")
_HARMLESS = ("read_only", "ascii")  # accepted everywhere, so that an alias can carry them


def shared(*names: str) -> Callable[[F], F]:
    """Give a command these shared options. Their values go to the context's `Options`."""

    def decorate(function: F) -> F:
        for name in reversed([name for name in SHARED if name in names or name in _HARMLESS]):
            flags, settings = SHARED[name]
            function = click.option(*flags, name, expose_value=False, callback=_store, **settings)(function)
        return function

    return decorate


def _store(ctx: click.Context, param: click.Parameter, value: Any) -> None:
    options = ctx.ensure_object(Options)
    # Ignoring one would be dangerous: `jobtop --host other kill 42` must not kill pid 42 here.
    for name in sorted(options.given - {accepted.name for accepted in ctx.command.params}):
        raise click.UsageError(f"{SHARED[name][0][-1]} does not apply to `{ctx.command_path}`")
    if param.name and value is not None and value is not False and value != ():
        options.given.add(param.name)
        setattr(options, param.name, getattr(options, param.name) + value if param.multiple else value)
