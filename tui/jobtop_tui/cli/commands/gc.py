"""`jobtop gc`"""

import click

from jobtop import hooks
from jobtop.actions.gc import GcOutcome, GcRequest
from jobtop.errors import RefusedError
from jobtop.feed import MachineFeed
from jobtop_tui.cli.machine import machine_feed
from jobtop_tui.cli.options import REMOTE, Options, shared
from jobtop_tui.cli.output import confirm, echo, echo_json, write
from jobtop_tui.cli.param_types import PID, SIGNAL, GivenPid


def _print_hook(ctx: click.Context, param: click.Parameter, runtime: str | None) -> None:
    if runtime:
        write(hooks.FILES[runtime].read_bytes())
        ctx.exit()


@click.command("gc")
@click.argument("pid", type=PID)
@click.option("--signal", type=SIGNAL, help="Send this signal to the program's own handler.")
@click.option("--cuda", is_flag=True, help="Also empty PyTorch's CUDA cache, which slows its next steps.")
@click.option("-y", "--yes", is_flag=True, help="Go ahead in spite of a warning.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as JSON.")
@click.option(
    "--hook",
    type=click.Choice(list(hooks.FILES), case_sensitive=False),
    is_eager=True,
    expose_value=False,
    callback=_print_hook,
    help="Print the hook, for a program to load itself, and exit.",
)
@shared(*REMOTE)
@click.pass_obj
def command(options: Options, pid: GivenPid, signal: int | None, cuda: bool, yes: bool, as_json: bool) -> int:
    """Make a process collect its garbage, and measure what that frees.

    It works on Python and Julia that were started by `jobtop run`, and on a JVM. In any other Python 3.9 or
    newer it asks before it adds its hook. Anything else is refused and is sent nothing.
    """
    feed = machine_feed(options)
    try:
        outcome = _collect(feed, GcRequest((feed.find(*pid),), signal, cuda), yes)
    except RefusedError as refusal:
        if as_json:
            echo_json({"outcome": "refused", "freed": 0, "reason": str(refusal)})
        raise
    [collection] = outcome.collections
    if as_json:
        echo_json({"outcome": collection.outcome, "freed": collection.freed, "reason": collection.reason})
    else:
        echo(outcome.summary())
    return int(collection.outcome == "pending" or collection.ended)


def _collect(feed: MachineFeed, request: GcRequest, yes: bool) -> GcOutcome:
    plan = feed.plan(request)
    [target] = plan.targets
    if target.warning:
        if target.way == "signal" and not yes:
            raise feed.refuse(
                plan.action, f"{target.warning}; nothing was sent, and --yes sends it anyway", plan
            )
        echo(f"{target}. Warning: {target.warning}.", err=True)
        if not yes:
            confirm(feed, plan, "Go ahead?")
    return feed.apply(plan)
