"""`jobtop demo`: the live screen on small real workloads."""

import click

from jobtop_tui.cli.options import Options, shared


@click.command("demo")
@shared("interval")
@click.pass_obj
def command(options: Options) -> int:
    """Try jobtop on small real workloads, which it starts and removes.

    They are a leak, a zombie, an aborted job's workers, a healthy job and a stale metadata file.
    """
    from jobtop_tui import demo
    from jobtop_tui.cli.launch import open_screen

    with demo.feed(options.config()) as feed:
        return open_screen(feed, options)
