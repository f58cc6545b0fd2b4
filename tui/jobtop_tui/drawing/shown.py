"""Tells which processes the main screen shows, so that the feed reads those at every tick."""

from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.rows import Row


def shown_pids(view: MainView, height: int) -> set[int] | None:
    """The pids that count towards a row as last drawn, or None if any process's state may add a row."""
    if view.row_list.view.problems:
        return None
    pids: set[int] = set()
    for row in map(view.item_at, range(height)):
        if isinstance(row, Row):
            pids.update(row.job.pids if row.job else [p.pid for p in (*row.processes, *row.wrappers)])
            if row.hidden:
                pids.update(view.row_list.trees.descendants(row.processes[0].pid))
    return pids
