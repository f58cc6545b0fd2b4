"""The options that work before or after a subcommand, and the machine and job that they select."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec.structs import replace

from jobtop import config
from jobtop.background import within
from jobtop.errors import BadInputError, RefusedError
from jobtop.sources.linux.environment import own_environment
from jobtop_tui.cli.param_types import LIMIT, PATH, PID, SECONDS, GivenPid

if TYPE_CHECKING:
    from jobtop.live import LiveFeed
    from jobtop.snapshot import Job, Snapshot

MAX_LISTED, MAX_NAME = 10, 40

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


class AmbiguousJobError(BadInputError):
    """Several jobs have the name that a user gave."""


def _is_users_name(job: "Job", given: str) -> bool:
    """Whether `given` is a name that any user could have chosen, and not one that is unique on the node."""
    if job.id.startswith("podman:"):
        return not given.removeprefix("podman:").startswith(job.id.removeprefix("podman:"))
    return job.id.startswith("service:user@") or job.kind not in {"pod", "container", "service"}


def find_job(
    snapshot: "Snapshot", given: str, caller: Callable[[], str] | None = None, *, own_only: bool = False
) -> "Job":
    """Find a job by its id, by its scheduler's own id, or by a name that no other job has.

    A command that acts on the job gives `own_only`, and then a name that another user chose is refused.
    """
    from jobtop.analysis.jobs.aliases import called
    from jobtop.sources.linux.users import user_name

    caller = caller or partial(user_name, os.getuid())
    given = given.strip()
    ids = {given, f"slurm:{given}", f"pbs:{given}", f"lsf:{given}"}
    by_id = [job for job in snapshot.jobs if job.id in ids]
    if len(by_id := by_id or [job for job in snapshot.jobs if not ids.isdisjoint(job.aliases)]) == 1:
        return by_id[0]
    # Anyone can choose a name, and an epilog that gives the id of a job that has gone must find nothing.
    is_id = re.fullmatch(r"[\d_+]+(\[\d*\]\S*)?|[a-z]+:[^:\s]\S*", given)
    jobs = [job for job in snapshot.jobs if job.kind != "system"]
    named = by_id or called(jobs, given, not is_id, caller)
    if len(named) == 1:
        [job] = named
        if own_only and _is_users_name(job, given) and job.user != caller():
            raise RefusedError(
                f"the job named {given!r} belongs to {job.user}; if you mean it, give its id, {job.id}"
            )
        return job
    if named:
        which = ", ".join(
            f"{job.id} ({job.user}{f' in {job.folder}' if job.folder else ''})" for job in named
        )
        raise AmbiguousJobError(f"{len(named):,} jobs are named {given!r}; give one of their ids: {which}")
    known = ", ".join(f"{job.id} ({job.name[:MAX_NAME]})" for job in jobs[:MAX_LISTED])
    if len(jobs) > MAX_LISTED:
        known += f" and {len(jobs) - MAX_LISTED:,} more"
    raise BadInputError(
        f"no job has the {'id' if is_id else 'id or name'} {given!r}; "
        f"{f'the jobs here are {known}' if known else 'there are no jobs here'}"
    )
