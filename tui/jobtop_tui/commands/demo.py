"""`jobtop demo`: the live screen on small real workloads."""

from dataclasses import replace

import click

from jobtop_tui.options import GivenPid, Options, shared


@click.command("demo")
@shared("interval")
@click.pass_obj
def command(options: Options) -> int:
    """Try jobtop on small real workloads, which it starts and removes.

    They are a leak, a zombie, an aborted job's workers, a healthy job and a stale metadata file.
    """
    from jobtop_tui import demo
    from jobtop_tui.live import show

    with demo.running() as running:
        attach = GivenPid(*running.supervisor)
        return show(replace(options, attach=attach, limit=demo.LIMIT, metadata=(running.folder,)))
