"""Draws the main screen once without Textual, which takes longer to import than all the rest of the start."""

import shutil

from jobtop.analysis.history import Histories
from jobtop.snapshot import Snapshot
from jobtop_tui.drawing.escapes import Escapes
from jobtop_tui.drawing.hints import fitting, hint_line, main_hints
from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.ui.saved_setup import SetupFile

MIN_WIDTH = 20  # Textual's widgets fail when left no room for text, so a narrower terminal shows a part


def first_frame(snapshot: Snapshot, histories: Histories, theme: str, ascii: bool) -> str | None:
    """The picture that the app will start with, or None where only Textual can tell."""
    escapes, (width, height) = Escapes(theme, ascii), shutil.get_terminal_size()
    setup, problem = SetupFile().load()
    if not escapes.knows_theme or problem or width < MIN_WIDTH or height < 2:
        return None
    view = MainView(snapshot, histories)
    setup.arrange(view)
    view.badges = ["READ-ONLY"] * snapshot.read_only
    lines = view.draw(width, height - 1)[: height - 1]
    lines += [[]] * (height - 1 - len(lines))
    return escapes.frame([*lines, hint_line(fitting(main_hints(view, snapshot), width))], width)
