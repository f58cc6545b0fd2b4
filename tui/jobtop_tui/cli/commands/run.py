"""`jobtop run`"""

import os
import re
import signal

import click
from msgspec.structs import replace

from jobtop.config import Config
from jobtop.config.values import Duration
from jobtop.errors import BadInputError
from jobtop.text import signal_name
from jobtop_tui.cli.options import Options, shared
from jobtop_tui.cli.param_types import PATH, SECONDS, SIGNAL, Parsed


def _parse_percent(text: str) -> float:
    match = re.fullmatch(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*%?\s*", text)
    if not match or not 0 < float(match[1]) <= 100:
        raise BadInputError(f"{text!r} is not a share of time; write it like 2 or 0.5%, up to 100")
    return float(match[1])


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("job", type=PATH, nargs=-1, required=True, metavar="-- COMMAND [ARG]...")
@click.option("--auto-gc", is_flag=True, help="Collect garbage when the job nears its memory limit.")
@click.option(
    "--gc-percent",
    type=Parsed("percent", _parse_percent),
    help="The most wall time that --auto-gc may take.  [default: 2]",
)
@click.option(
    "--record",
    type=PATH,
    metavar="FILE",
    help="Record the job, for `jobtop report`. %h is the host, %j the job.",
)
@click.option("--keep-leftovers", is_flag=True, help="Leave running what the job leaves behind.")
@click.option(
    "--save-signal",
    type=SIGNAL,
    help="Send this to the ranks that catch it, once, before a limit ends the job.",
)
@click.option("--save-before", type=SECONDS, metavar="TIME", help="How long before.  [default: 5m]")
@shared("limit", "interval", "on_finding")
@click.pass_obj
def command(
    options: Options,
    *,
    job: tuple[str, ...],
    auto_gc: bool,
    gc_percent: float | None,
    record: str | None,
    keep_leftovers: bool,
    save_signal: int | None,
    save_before: float | None,
) -> int:
    """Run a job with GC hooks, clean up after it, and say how it ended.

    The job keeps its streams, terminal and signals, and jobtop exits with its status.
    """
    from jobtop.run import run
    from jobtop.run.messages import say
    from jobtop.run.watch import SAVE_BEFORE, WatchOptions

    if gc_percent and not auto_gc:
        raise BadInputError("--gc-percent is a share for --auto-gc; add that")
    if save_before is not None and save_signal is None:
        raise BadInputError("--save-before says when to send --save-signal; add that")
    if save_signal in (signal.SIGKILL, signal.SIGSTOP):
        raise BadInputError(f"no program can catch {signal_name(save_signal)}, so it cannot save on it")
    config = Config(on_finding=options.on_finding or "")
    if options.interval is not None:
        config = replace(config, interval=Duration(options.interval))
    try:
        config = options.config()
    except BadInputError as error:  # a job may have waited for days in a queue
        say(f"{error}; going on with the default settings")
    if gc_percent:
        config = replace(config, gc=replace(config.gc, auto_percent=gc_percent))
    before = SAVE_BEFORE if save_before is None else save_before
    watching = WatchOptions(options.limit, auto_gc, record, save_signal, before)
    status = run(job, config, watching, clean_up=not keep_leftovers)
    os._exit(status)  # a monitor that hangs must not hold up the interpreter's exit
