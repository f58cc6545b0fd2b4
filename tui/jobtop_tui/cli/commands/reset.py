"""`jobtop reset`, and the offer of it after `jobtop kill`."""

import shlex
import sys
from collections.abc import Collection, Mapping

import click

from jobtop.actions.finishing import uninterrupted
from jobtop.actions.reset import ResetOutcome, ResetPlan, ResetRequest
from jobtop.actions.reset.leftovers import leftovers
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import MachineFeed
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import MetadataFile
from jobtop_tui.cli.machine import machine_feed
from jobtop_tui.cli.options import REMOTE, Options, shared
from jobtop_tui.cli.output import confirm, echo, echo_json, on_host
from jobtop_tui.cli.param_types import PATH


@click.command("reset")
@click.argument("file", type=PATH)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Show the change and stop.")
@click.option(
    "--force",
    is_flag=True,
    help="Reset it even if it is live or unknown, but no run in a store that may be alive.",
)
@click.option("--undo", is_flag=True, help="Restore the file as it was before the reset.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@shared(*REMOTE)
@click.pass_obj
def command(
    options: Options, file: str, yes: bool, dry_run: bool, force: bool, undo: bool, as_json: bool
) -> int:
    """Reset a metadata file that still says that a dead job is running.

    It shows the change first, and keeps a backup beside the file.
    """
    feed = machine_feed(options)
    if options.is_remote:
        from jobtop_tui.cli.remote import check_absolute

        check_absolute(file)
    plan = feed.plan(ResetRequest(file, force=force, undo=undo))
    if not (as_json and (yes or dry_run)):
        _show(plan, err=as_json)
    if not (yes or dry_run):
        confirm(feed, plan, f"{'Restore' if undo else 'Reset'} it{on_host(feed)}?")
    outcome = None if dry_run else _apply(feed, plan)
    if as_json:
        done = "planned" if outcome is None else "restored" if undo else "reset"
        done = "overwritten" if outcome and not outcome.verified else done
        backups = outcome.backups if outcome else ()
        echo_json({"path": plan.path, "outcome": done, "changes": plan.changes, "backups": backups})
    elif outcome:
        _report(feed, outcome)
    return 0 if outcome is None or outcome.verified else 1


def after_kill(
    feed: MachineFeed,
    before: Mapping[str, tuple[MetadataFile, ...]],
    ended: Collection[ProcessId],
    *,
    ask: bool,
) -> None:
    """Offer to reset what a killed job left. Consent to the kill is no consent to this."""
    for plan in leftovers(before, ended, feed.plan):
        if not (ask and sys.stdin and sys.stdin.isatty()):
            # A later command has not seen the process die, so to it the file may be only `unknown`.
            force = "" if _is_plainly_stale(feed, plan) else "--force "
            echo(
                f"It left a stale file: {feed.command_prefix} reset {force}{shlex.quote(plan.path)}", err=True
            )
            continue
        echo("", "It left a file that still says that it is running.")
        _show(plan)
        try:
            confirm(feed, plan, "Reset it?")
            _report(feed, _apply(feed, plan))
        except (RefusedError, BadInputError) as error:
            echo(str(error), err=True)


def _apply(feed: MachineFeed, plan: ResetPlan) -> ResetOutcome:
    with uninterrupted(plan):
        return feed.apply(plan)


def _is_plainly_stale(feed: MachineFeed, plan: ResetPlan) -> bool:
    try:
        return not feed.plan(ResetRequest(plan.path, force=True)).force
    except (RefusedError, BadInputError):
        return False


def _show(plan: ResetPlan, err: bool = False) -> None:
    if plan.file:
        first, *rest = plan.file.evidence
        echo(f"{plan.file.verdict} ({plan.file.format}): {first}", *(f"  {line}" for line in rest), err=err)
    echo(*plan.lines(), *plan.advice, err=err)


def _report(feed: MachineFeed, outcome: ResetOutcome) -> None:
    echo(outcome.summary(), *(f"backup: {backup}" for backup in outcome.backups))
    if not outcome.undo:
        echo(f"to undo: {feed.command_prefix} reset --undo {shlex.quote(outcome.path)}")
