"""Tells which processes the main screen shows, so that the feed reads those at every tick."""

from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.rows import Row

MAX_SUMMED = 100  # in a larger sum, one small process that barely ran does not show


def shown_pids(view: MainView, height: int) -> set[int] | None:
    """The pids that show in the rows as last drawn, or None if any process's state may add a row."""
    if view.row_list.view.problems:
        return None
    shown: set[int] = set()
    for row in map(view.item_at, range(height)):
        if not isinstance(row, Row):
            continue
        pids = row.job.pids if row.job else [process.pid for process in (*row.processes, *row.wrappers)]
        if len(pids) <= MAX_SUMMED:
            shown.update(pids)
        if 0 < row.hidden <= MAX_SUMMED:
            shown.update(view.row_list.trees.descendants(pids[0]))
    return shown
