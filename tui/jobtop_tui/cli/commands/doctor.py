"""`jobtop doctor`"""

import click

from jobtop.doctor import run_checks
from jobtop_tui.cli.options import Options, shared
from jobtop_tui.cli.output import echo

_WORDS = {True: "ok", False: "limited", None: "none"}


@click.command("doctor")
@shared()
@click.pass_obj
def command(options: Options) -> None:
    """Say what jobtop can and cannot see on this machine, and why."""
    echo(
        *(
            f"{check.subject:14} {_WORDS[check.works]:8} {check.detail}"
            for check in run_checks(options.config())
        )
    )
