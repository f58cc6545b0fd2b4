"""`jobtop check`: the findings and an exit status, for cron and for Slurm's prolog and epilog."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, get_args

import click
from msgspec.structs import replace

from jobtop import config
from jobtop.errors import AmbiguousJobError, BadInputError
from jobtop.snapshot import FindingKind, Job, Snapshot
from jobtop_tui.cli.options import REMOTE, VIEWING, Options, find_job, shared
from jobtop_tui.cli.output import echo, echo_json, not_read
from jobtop_tui.cli.param_types import SECONDS

if TYPE_CHECKING:
    from jobtop.remote.cluster import Survey

MAX_PIDS = 20
THRASHING_SECONDS = 3.0  # longer than a burst of refaults, and than a cgroup's counters can stand still


@click.command("check")
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(get_args(FindingKind)),
    metavar="KIND",
    multiple=True,
    help=f"Only findings of this kind; may be repeated. One of {', '.join(get_args(FindingKind))}.",
)
@click.option("--job", metavar="JOB", help="Only this job's findings: an id such as slurm:48213, or a name.")
@click.option("--json", "as_json", is_flag=True, help="Print the snapshot as JSON.")
@click.option("--seconds", type=SECONDS, help="Sample for this long.  [default: just enough for CPU%]")
@shared(*VIEWING, *REMOTE)
@click.pass_obj
def command(
    options: Options, kinds: tuple[str, ...], job: str | None, as_json: bool, seconds: float | None
) -> int:
    """Print what is wrong. The exit status is 1 if anything is, and otherwise 2 if a watched folder
    could not be read in full."""
    zombie_after = float(config.load().findings.zombie_after)

    def take(settle: Callable[[float | None], Snapshot]) -> Snapshot:
        snapshot = settle(seconds)
        with contextlib.suppress(BadInputError):  # there is no such job, or it has ended meanwhile
            first = narrowed(snapshot, kinds, job)
            found = {finding.kind for finding in first.findings}
            if seconds is None and "thrashing" in (*found, *first.unchecked):
                return narrowed(
                    settle(max(THRASHING_SECONDS, zombie_after * ("zombies" in found))), kinds, job
                )
            if seconds is None and "zombies" in found:
                # A parent that polls its children is about to reap them, and cron must not be told otherwise.
                return narrowed(settle(zombie_after), kinds, job)
        return snapshot

    if options.is_remote:
        return _check_hosts(options, take, kinds, job, as_json)
    with options.feed() as feed:
        snapshot = narrowed(take(feed.settled), kinds, job)
    if as_json:
        echo_json(snapshot)
    else:
        echo(*report(snapshot))
    if not snapshot.findings and (unread := _unread(snapshot)):
        raise BadInputError(unread)
    return 1 if snapshot.findings else 0


def _check_hosts(
    options: Options, take: "Survey", kinds: Collection[str], job: str | None, as_json: bool
) -> int:
    from jobtop_tui.cli import remote

    findings: list[int] = []
    unread: list[str] = []
    ambiguous: list[str] = []

    def check(snapshot: Snapshot) -> None:
        try:
            snapshot = narrowed(snapshot, kinds, job)
        except AmbiguousJobError as error:
            ambiguous.append(f"{snapshot.host}: {error}")
            return
        except BadInputError:  # a job need not be on every host
            echo(f"{snapshot.host}: no job {job}", err=as_json)
            return
        findings.append(len(snapshot.findings))
        if line := _unread(snapshot):
            unread.append(f"{snapshot.host}: {line}")
        if as_json:
            echo_json(snapshot)
        else:
            echo(*(f"{snapshot.host}: {line}" for line in report(snapshot)))

    missed = remote.survey(options, take, check)
    if ambiguous:
        raise BadInputError("; ".join(ambiguous))
    if not (findings or missed):
        raise BadInputError(f"no job {job!r} is on any of these hosts")
    if unread and not (missed or any(findings)):
        raise BadInputError(unread[0])
    return int(missed or any(findings))


def narrowed(snapshot: Snapshot, kinds: Collection[str], job: str | None) -> Snapshot:
    """The snapshot with only the findings that were asked for. Raises BadInputError for an unknown job."""
    findings, unchecked = snapshot.findings, snapshot.unchecked
    if kinds:
        findings = tuple(finding for finding in findings if finding.kind in kinds)
        unchecked = tuple(kind for kind in unchecked if kind in kinds)
    if job is not None:
        found = find_job(_with_ended_jobs(snapshot), job)
        pids = set(found.pids)
        unchecked = tuple(kind for kind in unchecked if kind != "stale-metadata")  # it is never one job's
        findings = tuple(f for f in findings if f.job == found.id or not pids.isdisjoint(f.pids))
    return replace(snapshot, findings=findings, unchecked=unchecked)


def _with_ended_jobs(snapshot: Snapshot) -> Snapshot:
    """The snapshot with the jobs that only an OOM kill is left of, so that they can be asked for by id."""
    live = {job.id for job in snapshot.jobs}
    ended = {
        f.job: Job(f.job, f.job, "tree", f.user or "", 0.0, (), 0, "rss", aliases=f.job_aliases)
        for f in snapshot.findings
        if f.job and f.job not in live
    }
    return replace(snapshot, jobs=(*snapshot.jobs, *ended.values()))


def report(snapshot: Snapshot) -> Iterator[str]:
    jobs = {job.id: f"{job.id} of {job.user}" for job in _with_ended_jobs(snapshot).jobs if job.user}
    for finding in snapshot.findings:
        yield f"{finding.kind}: {finding.summary}"
        pids = " ".join([*map(str, finding.pids[:MAX_PIDS]), *["..."] * (len(finding.pids) > MAX_PIDS)])
        where = [finding.job and f"job {jobs.get(finding.job, finding.job)}", pids and f"pids {pids}"]
        lines = [", ".join(filter(None, where)), *finding.evidence, finding.remedy]
        yield from (f"  {line}" for line in lines if line)
    if unread := _unread(snapshot):
        yield f"Not checked in full: {unread}."
    elif not snapshot.findings:
        yield "No findings."
    if young := [kind for kind in snapshot.unchecked if kind != "stale-metadata"]:
        yield f"Too little history for: {', '.join(young)}. --seconds watches for longer."


def _unread(snapshot: Snapshot) -> str | None:
    return not_read(snapshot.metadata) if "stale-metadata" in snapshot.unchecked else None
