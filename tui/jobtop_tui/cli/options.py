"""The options that work before or after a subcommand, and the machine and job that they select."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec.structs import replace

from jobtop import config
from jobtop.background import within
from jobtop.errors import BadInputError
from jobtop.sources.linux.environment import own_environment
from jobtop_tui.cli.param_types import LIMIT, PATH, PID, SECONDS, GivenPid

if TYPE_CHECKING:
    from jobtop.live import LiveFeed
    from jobtop.snapshot import Job, Snapshot

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Options:
    attach: GivenPid | None = None
    read_only: bool = False
    interval: float | None = None
    limit: int | None = None
    user: str | None = None
    metadata: tuple[str, ...] = ()
    on_finding: str | None = None
    ascii: bool = False
    hosts: tuple[str, ...] = ()
    via: str | None = None
    slurm_job: str | None = None
    remote_command: str | None = None
    given: set[str] = field(default_factory=set)

    @property
    def is_remote(self) -> bool:
        return not self.given.isdisjoint(REMOTE)

    @property
    def wants_ascii(self) -> bool:
        given = own_environment()
        locale = given.get("LC_ALL") or given.get("LC_CTYPE") or given.get("LANG") or "C"
        return self.ascii or "utf8" not in locale.lower().replace("-", "")

    def config(self) -> config.Config:
        loaded = config.load(read_only=self.read_only, interval=self.interval)
        for path in self.metadata:
            if within(1, partial(os.path.lexists, path)) is False:  # a hung mount is the watcher's to report
                raise BadInputError(f"--metadata {path}: no such file or folder")
        paths = (*map(os.path.abspath, self.metadata), *loaded.metadata.paths)
        on_finding = loaded.on_finding if self.on_finding is None else self.on_finding
        return replace(loaded, metadata=replace(loaded.metadata, paths=paths), on_finding=on_finding)

    def feed(self, *, backfill: bool = True) -> "LiveFeed":
        """The feed of this machine, narrowed as these options say."""
        from jobtop.live import LiveFeed, Scope

        attach = self.attach.find() if self.attach else None
        return LiveFeed(
            self.config(), Scope(attach=attach, limit=self.limit, user=self.user), backfill=backfill
        )


SHARED: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "attach": (("-p", "--attach"), {"type": PID, "help": "Only this process and its descendants."}),
    "limit": (("--limit",), {"type": LIMIT, "help": "A memory limit for the attached tree."}),
    "user": (("-u", "--user"), {"metavar": "NAME", "help": "Only this user's processes."}),
    "interval": (("--interval",), {"type": SECONDS, "help": "Time between samples.  [default: 1]"}),
    "metadata": (("--metadata",), {"type": PATH, "multiple": True, "help": "Watch job metadata files here."}),
    "on_finding": (
        ("--on-finding",),
        {"metavar": "COMMAND", "help": "Run this for each new finding, with JSON on its input."},
    ),
    "read_only": (("--read-only", "--readonly"), {"is_flag": True, "help": "Refuse every action."}),
    "ascii": (("--ascii",), {"is_flag": True, "help": "Draw with ASCII characters only."}),
    "hosts": (
        ("--host",),
        {"metavar": "A,B", "multiple": True, "help": "Other machines, such as gpu[01-64]."},
    ),
    "via": (
        ("--via",),
        {"metavar": "COMMAND", "help": "The transport, such as 'kubectl exec -i {host} --'."},
    ),
    "slurm_job": (("--slurm-job",), {"metavar": "ID", "help": "The nodes of this Slurm job."}),
    "remote_command": (
        ("--remote-command",),
        {"metavar": "COMMAND", "help": "How to start jobtop on each host."},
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


def find_job(
    snapshot: "Snapshot", given: str, caller: Callable[[], str] | None = None, *, own_only: bool = False
) -> "Job":
    """The job that `--job` names, as `job_among` finds it. By default the caller is this machine's user."""
    from jobtop.analysis.jobs.lookup import job_among
    from jobtop.sources.linux.users import user_name

    return job_among(snapshot.jobs, given, caller or partial(user_name, os.getuid()), own_only=own_only)
