"""`jobtop watch`"""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import click

from jobtop.analysis.dedup import Announcement
from jobtop.automation.notify import Notifier
from jobtop.live import LiveFeed
from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot
from jobtop_tui.cli.options import REMOTE, VIEWING, Options, shared
from jobtop_tui.cli.output import echo, echo_json
from jobtop_tui.cli.param_types import GivenPid

if TYPE_CHECKING:
    from jobtop.remote.protocol import Start

MAX_NAMED = 3


@click.command("watch")
@click.option("--json", "as_json", is_flag=True, help="Print every snapshot, one a line.")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after N snapshots of each host.")
@click.option("--serve", is_flag=True, hidden=True)
@shared(*VIEWING, *REMOTE, "on_finding")
@click.pass_obj
def command(options: Options, as_json: bool, count: int | None, serve: bool) -> int:
    """Keep watching, and print each new finding, or every snapshot as JSON."""
    if serve:
        if options.is_remote:
            raise click.UsageError("--serve works only on this machine")
        from jobtop.remote import server

        server.serve(partial(_served_feed, options))
        return 0
    notifier = Notifier(replace(options, metadata=()).config().on_finding)
    show = partial(_show, notifier, as_json)
    status = 0
    if options.is_remote:
        from jobtop_tui.cli import remote

        status = remote.watch(options, "snapshots" if as_json else "findings", count, show)
    else:
        with options.feed() as feed:
            _watch(feed, count, show)
    notifier.finish()
    return status


def _watch(feed: LiveFeed, count: int | None, show: Callable[[Snapshot], None]) -> None:
    numbers = itertools.count(1)

    def show_and_count(_: Sample, snapshot: Snapshot) -> None:
        show(snapshot)
        if next(numbers) == count:
            feed.stop()

    feed.warm_up()
    feed.subscribe(show_and_count)
    feed.run()


def _show(notifier: Notifier, as_json: bool, snapshot: Snapshot) -> None:
    new = notifier.announce(snapshot)
    if as_json:
        echo_json(snapshot)
    else:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(snapshot.time))
        echo(*(f"{when} {snapshot.host} {_headline(item)}" for item in new))


def _headline(item: Announcement) -> str:
    """One line for a finding. If it is not new, the line names what has joined it."""
    finding, subjects = item
    named = ", ".join([*subjects[:MAX_NAMED], *["..."] * (len(subjects) > MAX_NAMED)])
    return f"{finding.kind}: {finding.summary}" + f" (new: {named})" * (subjects != finding.subjects)


def _served_feed(options: Options, start: "Start") -> LiveFeed:
    """The feed to serve. This jobtop's own options win, so that a site's wrapper or forced command holds."""
    return replace(
        options,
        attach=options.attach or (GivenPid(*start.attach) if start.attach else None),
        limit=options.limit or start.limit,
        user=options.user or start.user,
        interval=options.interval or start.interval,
        metadata=options.metadata + start.metadata,
        read_only=options.read_only or start.read_only,
    ).feed()
