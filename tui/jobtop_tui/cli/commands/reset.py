"""`jobtop reset`, and the offer of it after `jobtop kill`."""

import shlex
import sys
from collections.abc import Collection, Mapping

import click

from jobtop.actions.finishing import uninterrupted
from jobtop.actions.gate import Gate
from jobtop.actions.reset import ResetOutcome, ResetPlan, ResetRequest
from jobtop.actions.reset.leftovers import leftovers
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample import MetadataFile, ProcessId
from jobtop_tui.cli.options import REMOTE, Options, shared
from jobtop_tui.cli.output import confirm, echo, echo_json
from jobtop_tui.cli.param_types import PATH
from jobtop_tui.cli.place import Place, place_of


@click.command("reset")
@click.argument("file", type=PATH)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Show the change and stop.")
@click.option("--force", is_flag=True, help="Reset it even if it is live or unknown.")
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
    place = place_of(options)
    gate = place.gate
    plan = gate.plan(ResetRequest(place.file(file), force=force, undo=undo))
    if not (as_json and (yes or dry_run)):
        _show(plan, err=as_json)
    if not (yes or dry_run):
        confirm(gate, plan, f"{'Restore' if undo else 'Reset'} it{place.where}?")
    outcome = None if dry_run else _apply(gate, plan)
    if as_json:
        done = "planned" if outcome is None else "restored" if undo else "reset"
        done = "overwritten" if outcome and not outcome.verified else done
        backups = outcome.backups if outcome else ()
        echo_json({"path": plan.path, "outcome": done, "changes": plan.changes, "backups": backups})
    elif outcome:
        _report(place, outcome)
    return 0 if outcome is None or outcome.verified else 1


def after_kill(
    place: Place, before: Mapping[str, tuple[MetadataFile, ...]], ended: Collection[ProcessId], *, ask: bool
) -> None:
    """Offer to reset what a killed job left. Consent to the kill is no consent to this."""
    gate = place.gate
    for plan in leftovers(before, ended, gate.plan):
        if not (ask and sys.stdin and sys.stdin.isatty()):
            # A later command has not seen the process die, so to it the file may be only `unknown`.
            force = "" if _is_plainly_stale(gate, plan) else "--force "
            echo(f"It left a stale file: {place.jobtop} reset {force}{shlex.quote(plan.path)}", err=True)
            continue
        echo("", "It left a file that still says that it is running.")
        _show(plan)
        try:
            confirm(gate, plan, "Reset it?")
            _report(place, _apply(gate, plan))
        except (RefusedError, BadInputError) as error:
            echo(str(error), err=True)


def _apply(gate: Gate, plan: ResetPlan) -> ResetOutcome:
    with uninterrupted(plan):
        return gate.apply(plan)


def _is_plainly_stale(gate: Gate, plan: ResetPlan) -> bool:
    try:
        return not gate.plan(ResetRequest(plan.path, force=True)).force
    except (RefusedError, BadInputError):
        return False


def _show(plan: ResetPlan, err: bool = False) -> None:
    if plan.file:
        first, *rest = plan.file.evidence
        echo(f"{plan.file.verdict} ({plan.file.format}): {first}", *(f"  {line}" for line in rest), err=err)
    echo(*plan.lines(), *plan.advice, err=err)


def _report(place: Place, outcome: ResetOutcome) -> None:
    echo(outcome.summary(), *(f"backup: {backup}" for backup in outcome.backups))
    if not outcome.undo:
        echo(f"to undo: {place.jobtop} reset --undo {shlex.quote(outcome.path)}")
