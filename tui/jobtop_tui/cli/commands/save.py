"""`jobtop save`: sends a checkpoint signal to the ranks that catch it."""

import click

from jobtop.actions.save import SaveOutcome, SavePlan, SaveRequest
from jobtop.errors import BadInputError
from jobtop.text import counted, signal_name
from jobtop_tui.cli.commands.kill import job_processes
from jobtop_tui.cli.machine import machine_feed
from jobtop_tui.cli.options import REMOTE, Options, shared
from jobtop_tui.cli.output import confirm, echo, echo_json, on_host
from jobtop_tui.cli.param_types import PID, SIGNAL, GivenPid
from jobtop_tui.drawing.save_plan import save_lines
from jobtop_tui.drawing.styled_text import text_of

COLUMNS = 120


@click.command("save")
@click.argument("pid", type=PID, required=False)
@click.option("--job", metavar="JOB", help="The ranks of this job: an id such as slurm:48213, or a name.")
@click.option("--signal", type=SIGNAL, help="The signal on which the job saves, such as USR1.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Show the plan and signal nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as JSON.")
@shared("interval", *REMOTE)
@click.pass_obj
def command(
    options: Options,
    *,
    pid: GivenPid | None,
    job: str | None,
    signal: int | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Send a checkpoint signal to the ranks that catch it, and not to launchers or workers.

    The exit status is 1 if a rank did not get it.
    """
    if (pid is None) == (job is None):
        raise BadInputError("say what to save with exactly one of PID and --job JOB")
    if signal is None:
        raise BadInputError("add --signal NAME, the one on which the job saves; jobtop never guesses it")
    feed = machine_feed(options)
    feed.admit(SaveRequest.action)
    processes = (feed.find(*pid),) if pid else job_processes(feed, job or "", SaveRequest.action)[0]
    plan = feed.plan(SaveRequest(processes, signal))
    if not as_json or not (yes or dry_run):
        echo(*(text_of(line).removeprefix(" ") for line in save_lines(plan, COLUMNS)), err=as_json)
    outcome = SaveOutcome(signal, ())
    if not dry_run:
        if not yes:
            whom = counted(len(plan.targets), "process")
            confirm(feed, plan, f"Send {signal_name(signal)} to {whom}{on_host(feed)}?")
        outcome = feed.apply(plan)
    if as_json:
        _print_json(plan, outcome)
    else:
        echo("Dry run: nothing was signalled." if dry_run else outcome.summary(), *map(str, outcome.failed))
    return 1 if not dry_run and (outcome.failed or plan.skipped) else 0


def _print_json(plan: SavePlan, outcome: SaveOutcome) -> None:
    missed = (*plan.skipped, *outcome.failed)
    echo_json(
        {
            "signal": signal_name(plan.signal),
            "targets": [target.process.pid for target in plan.targets],
            "signalled": [process.pid for process in outcome.signalled],
            "skipped": [process.pid for process in missed],
            "reasons": {str(process.pid): process.reason for process in missed},
            "notes": plan.notes,
        }
    )
