"""`jobtop config`"""

import click

from jobtop.config import SITE_FILE, user_file
from jobtop.config.template import as_toml
from jobtop_tui.cli.options import Options, shared
from jobtop_tui.cli.output import echo


@click.command("config")
@shared("interval", "metadata")
@click.pass_obj
def command(options: Options) -> None:
    """Print the settings in force, as a commented TOML file."""
    config = options.config()
    echo(f"# The settings in force, from {SITE_FILE} and then {user_file() or 'no file of your own'}.")
    if config.read_only_source:
        echo(f"# Read-only: {config.read_only_source}.")
    echo("", *as_toml(config))
