"""The `jobtop` command: finds the subcommand and turns failures into exit codes."""

import importlib
import logging
import pkgutil
import signal
import sys
import warnings

import click

from jobtop.errors import BadInputError, RefusedError
from jobtop_tui.cli import commands
from jobtop_tui.cli.options import SHARED, Options, shared

BAD_INPUT, REFUSED = 2, 3


class Subcommands(click.Group):
    """Each module of `commands` is a subcommand, imported only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(
    cls=Subcommands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@shared(*SHARED)
@click.version_option(package_name="jobtop", message="jobtop %(version)s")
@click.pass_context
def jobtop(ctx: click.Context) -> int | None:
    """Show what is wrong with the jobs on this machine, when it will be fatal, and fix it.

    With no command, jobtop opens its live screen.
    """
    if ctx.invoked_subcommand:
        return None
    options = ctx.ensure_object(Options)
    if options.is_remote:
        from jobtop_tui.cli.remote import show
    else:
        from jobtop_tui.cli.launch import show
    return show(options)


def main() -> None:
    # PYTHONWARNINGS and PYTHONDEVMODE are the job's, and must not fill its log or make jobtop fail.
    warnings.simplefilter("ignore")
    logging.basicConfig(format="jobtop: %(message)s")
    try:
        if sys.platform != "linux":
            raise BadInputError("jobtop reads Linux's /proc, so it runs on Linux only")
        status = jobtop(prog_name="jobtop", standalone_mode=False, obj=Options())
    except click.ClickException as error:
        from jobtop.masking import mask_text

        status = _fail(mask_text(error.format_message()), BAD_INPUT)  # it may repeat the arguments
    except BadInputError as error:
        status = _fail(str(error), BAD_INPUT)
    except RefusedError as error:
        status = _fail(str(error), REFUSED)
    except click.Abort:
        status = 128 + signal.SIGINT
    sys.exit(status)


def _fail(message: str, status: int) -> int:
    from jobtop_tui.cli.output import echo

    echo(f"jobtop: {message}", err=True)
    return status
