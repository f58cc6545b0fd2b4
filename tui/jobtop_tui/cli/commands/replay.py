"""`jobtop replay`"""

from typing import TYPE_CHECKING

import click

from jobtop.errors import BadInputError
from jobtop_tui.cli.options import Options, shared
from jobtop_tui.cli.param_types import PATH

if TYPE_CHECKING:
    from jobtop_tui.ui.screens.replay import ReplayScreen


@click.command("replay")
@click.argument("file", type=PATH)
@shared()
@click.pass_obj
def command(options: Options, file: str) -> int:
    """Play a recording on the main screen, with every action off.

    With no terminal, it prints the last moment as text.
    """
    from jobtop.recording.player import Player
    from jobtop.recording.reader import Recording
    from jobtop_tui.cli.launch import has_terminal, run_screen
    from jobtop_tui.report.progress import progress

    recording = Recording(file)
    with progress("Repairing") as show:
        player = Player(recording, options.config(), show, at_end=not has_terminal())

    def replay() -> "ReplayScreen":
        from jobtop_tui.ui.screens.replay import ReplayScreen

        return ReplayScreen(player)

    status = 0
    if has_terminal():
        status = run_screen(replay, options)
    else:
        from jobtop_tui.cli.plain import print_snapshot

        print_snapshot(player.snapshot, options.wants_ascii)
    player.close()
    if recording.damage:
        raise BadInputError(recording.damage)
    return status
