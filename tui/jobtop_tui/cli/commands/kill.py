"""`jobtop kill`: ends a tree, a job, or the orphans of dead jobs."""

import shutil
from collections.abc import Iterator
from signal import SIGTERM

import click

from jobtop.actions.finishing import uninterrupted
from jobtop.actions.kill import GRACE, KillOutcome, KillPlan, KillRequest, ZombieError
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import MachineFeed
from jobtop.sample.process import ProcessId
from jobtop.text import counted
from jobtop.units import format_size
from jobtop_tui.cli.commands import reset
from jobtop_tui.cli.machine import machine_feed
from jobtop_tui.cli.options import REMOTE, Options, find_job, shared
from jobtop_tui.cli.output import confirm, echo, echo_json, on_host
from jobtop_tui.cli.param_types import PID, SECONDS, GivenPid
from jobtop_tui.drawing.styled_text import text_of
from jobtop_tui.drawing.table import named_command

MIN_COLUMNS, PIPE_COLUMNS = 80, 160  # characters of a target's line; a JVM's class path can run to thousands
_NOTHING = KillOutcome(signal=int(SIGTERM), targets=(), ended=())


@click.command("kill")
@click.argument("pids", metavar="[PID]...", type=PID, nargs=-1)
@click.option("--job", metavar="JOB", help="Every process of this job: an id such as slurm:48213, or a name.")
@click.option("--orphans", is_flag=True, help="Your workers that outlived their jobs, where that is proven.")
@click.option("--all-users", is_flag=True, help="Other users' orphans and descendants too.")
@click.option(
    "--grace", type=SECONDS, default=GRACE, help=f"Time between SIGTERM and SIGKILL.  [default: {GRACE:g}]"
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Show the plan and signal nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as JSON.")
@shared("attach", "user", "interval", *REMOTE)
@click.pass_obj
def command(
    options: Options,
    *,
    pids: tuple[GivenPid, ...],
    job: str | None,
    orphans: bool,
    all_users: bool,
    grace: float,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> int:
    """End processes and their descendants, a job, or the orphans of dead jobs.

    They get SIGTERM, and SIGKILL after the grace period. The exit status is 1 if any survives.
    """
    _check_choice(options, pids, job, orphans, all_users)
    feed = machine_feed(options)
    feed.admit(KillRequest.action)
    if pids:
        processes = tuple(dict.fromkeys(feed.find(*pid) for pid in pids))
    elif job is not None:
        processes, job = job_processes(
            feed, job, KillRequest.action, any_user=all_users or bool(options.user)
        )
    else:
        processes = _orphans(feed, options, all_users, as_json)
    if not processes:
        return _finish(KillPlan(()), _NOTHING, as_json=as_json, dry_run=dry_run)
    plan = _plan(feed, KillRequest(processes, grace=grace, job=job, all_users=all_users))
    if len(pids) > 1:
        _check_each(feed, processes, plan)
    if not as_json or not (yes or dry_run):
        echo(*_describe(plan), err=as_json)
    if dry_run:
        unchanged = KillOutcome(
            plan.signal, tuple(target.id for target in plan.targets), (), spared=plan.spared
        )
        return _finish(plan, unchanged, as_json=as_json, dry_run=True)
    if not yes:
        confirm(feed, plan, f"Kill {counted(len(plan.targets), 'process')}{on_host(feed)}?")
    with uninterrupted(plan):
        # Which files are these processes' own can be told only while they live.
        metadata = feed.metadata_near(tuple(target.id for target in plan.targets))
        outcome = feed.apply(plan)
        if not as_json:
            late = [f"Spared: {process}" for process in outcome.spared if process not in plan.spared]
            echo(outcome.summary(), *(f"Survived: {process}" for process in outcome.survivors), *late)
    reset.after_kill(feed, metadata, outcome.ended, ask=not (yes or as_json))
    return _finish(plan, outcome, as_json=as_json, dry_run=False)


def _check_choice(
    options: Options, pids: tuple[GivenPid, ...], job: str | None, orphans: bool, all_users: bool
) -> None:
    if [bool(pids), job is not None, orphans].count(True) != 1:
        raise BadInputError("say what to kill with exactly one of PID, --job JOB and --orphans")
    if pids and (options.user or options.attach):
        raise BadInputError("--user and --attach narrow --job and --orphans, and do not go with a PID")
    if options.user and all_users:
        raise BadInputError("give --user or --all-users, not both")


def _plan(feed: MachineFeed, request: KillRequest) -> KillPlan:
    try:
        return feed.plan(request)
    except ZombieError as error:
        hint = (
            f"; to end it and its tree: {feed.command_prefix} kill {error.parent.pid}" if error.parent else ""
        )
        raise RefusedError(f"{error}{hint}") from None


def _check_each(feed: MachineFeed, processes: tuple[ProcessId, ...], plan: KillPlan) -> None:
    """Refuse the whole kill if that of any one of the processes would be refused."""
    caller = feed.caller()
    own = {target.id for target in plan.targets if target.user == caller}
    for process in processes:
        if process not in own:
            _plan(feed, KillRequest((process,), all_users=plan.all_users))


def job_processes(
    feed: MachineFeed, given: str, action: str, any_user: bool = False
) -> tuple[tuple[ProcessId, ...], str]:
    """The processes and the id of the job that a user named for an action."""
    from jobtop.analysis.jobs.lookup import id_to_act_on

    if given.strip() == "system":
        raise feed.refuse(action, f"`system` is the node's own services, and has no {action}")
    snapshot = feed.settled()
    try:
        job = find_job(snapshot, given, feed.caller, own_only=not any_user)
        job_id = id_to_act_on(job, given)
    except RefusedError as error:
        raise feed.refuse(action, str(error)) from None
    pids = set(job.pids)
    return tuple(process.id for process in snapshot.processes if process.pid in pids), job_id


def _orphans(feed: MachineFeed, options: Options, all_users: bool, as_json: bool) -> tuple[ProcessId, ...]:
    """The proven orphans to kill. It prints why if there are none, and names those that it leaves."""
    caller = None if all_users or options.user else feed.caller()  # first, so the snapshot has its name
    snapshot = feed.settled()  # with --user, it holds only that user's processes
    found = {pid: f for f in snapshot.findings if f.kind == "orphans" for pid in f.pids}
    living = [process for process in snapshot.processes if process.pid in found and process.state != "zombie"]
    orphans = [process for process in living if not found[process.pid].suspected]
    suspected = [p for p in living if found[p.pid].suspected and caller in (None, p.user)]
    chosen = tuple(process.id for process in orphans if caller in (None, process.user))
    waiting = "orphans" in snapshot.unchecked
    if not orphans:
        which = "proven orphans" if suspected else "orphans"
        echo(f"No {which}{f' of {options.user}' if options.user else ''}{' yet' * waiting}.", err=as_json)
    elif not chosen:
        owners = ", ".join(sorted({process.user for process in orphans}))
        echo(f"No orphans of yours; --all-users takes the {len(orphans):,} of {owners}.", err=as_json)
    for process in suspected:
        echo(
            f"Left alone, since it is only suspected: pid {process.pid} ({process.name}). "
            f"To end it: {feed.command_prefix} kill {process.pid}@{process.start_time}",
            err=as_json,
        )
    if waiting:
        echo(
            "Some workers have lost their parent, but still have time to end by themselves "
            "(findings.orphan_after). Try again shortly.",
            err=as_json,
        )
    return chosen


def _describe(plan: KillPlan) -> Iterator[str]:
    yield from plan.warnings
    targets = counted(len(plan.targets), "process")
    yield f"SIGTERM to {targets}{f' of {plan.job}' if plan.job else ''}, and SIGKILL after {plan.grace:g}s:"
    width = max(len("USER"), *(len(target.user) for target in plan.targets))
    yield f"{'PID':>9} {'USER':{width}}   RSS  COMMAND"
    columns = max(MIN_COLUMNS, shutil.get_terminal_size((PIPE_COLUMNS, 0)).columns)
    for target in plan.targets:
        command = text_of(named_command(target.name, target.command))
        line = f"{target.pid:>9} {target.user:{width}} {format_size(target.memory):>5}  {command}"
        yield line if len(line) <= columns else f"{line[: columns - 3]}..."
    yield from (f"Spared: {process}" for process in plan.spared)
    yield from plan.notes


def _finish(plan: KillPlan, outcome: KillOutcome, *, as_json: bool, dry_run: bool) -> int:
    if as_json:
        echo_json(
            {
                "targets": [process.pid for process in outcome.targets],
                "ended": [process.pid for process in outcome.ended],
                "survivors": [process.pid for process in outcome.survivors],
                "spared": [process.pid for process in outcome.spared],
                "reasons": {str(left.pid): left.reason for left in (*outcome.survivors, *outcome.spared)},
                "freed": outcome.freed,
                "gpu_freed": outcome.gpu_freed,
                "notes": (*plan.warnings, *plan.notes),
            }
        )
    elif dry_run:
        echo("Dry run: nothing was signalled.")
    return 1 if outcome.survivors else 0
