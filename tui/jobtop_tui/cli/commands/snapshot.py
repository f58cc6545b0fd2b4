"""`jobtop snapshot`"""

import click

from jobtop_tui.cli.options import REMOTE, VIEWING, Options, shared
from jobtop_tui.cli.output import echo, echo_json, not_read
from jobtop_tui.cli.param_types import SECONDS


@click.command("snapshot")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--seconds", type=SECONDS, help="Sample for this long.  [default: just enough for CPU%]")
@shared(*VIEWING, *REMOTE)
@click.pass_obj
def command(options: Options, as_json: bool, seconds: float | None) -> int:
    """Print the processes, jobs, limits and findings once."""
    if options.is_remote:
        from jobtop_tui.cli import remote

        if as_json:
            return remote.survey(options, lambda settle: settle(seconds), echo_json)
        return remote.print_snapshots(options, seconds)
    with options.feed() as feed:
        snapshot = feed.settled(seconds)
    if as_json:
        echo_json(snapshot)
    else:
        from jobtop_tui.cli.plain import print_snapshot

        print_snapshot(snapshot, options.wants_ascii)
    if unread := not_read(snapshot.metadata):
        echo(f"jobtop: {unread}", err=True)
    return 0
