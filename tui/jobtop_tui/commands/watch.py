"""`jobtop watch`"""

import itertools
import time

import click

from jobtop.live import CPU_SECONDS
from jobtop_tui.announcer import Announcer
from jobtop_tui.options import VIEWING, Options, shared
from jobtop_tui.output import echo, echo_json


@click.command("watch")
@click.option("--json", "as_json", is_flag=True, help="Print every snapshot, one a line.")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after N snapshots.")
@click.option(
    "--on-finding", metavar="COMMAND", help="Run this for each new finding, with JSON on its input."
)
@shared(*VIEWING)
@click.pass_obj
def command(options: Options, as_json: bool, count: int | None, on_finding: str | None) -> None:
    """Keep watching, and print each new finding, or every snapshot as JSON."""
    announcer = Announcer(on_finding)
    with options.feed() as feed:
        feed.tick(patient=True)  # so that the first line has GPUs and CPU%
        time.sleep(min(feed.config.interval, CPU_SECONDS))
        for snapshot in itertools.islice(feed.snapshots(), count):
            new = announcer.announce(snapshot)
            if as_json:
                echo_json(snapshot)
            else:
                when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(snapshot.time))
                echo(*(f"{when} {snapshot.host} {finding.kind}: {finding.summary}" for finding in new))
    announcer.finish()
