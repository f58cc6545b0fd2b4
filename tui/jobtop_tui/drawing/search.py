"""Moves the cursor to a row by its text or its pid, and opens whatever hides that row."""

from collections.abc import Hashable

from jobtop.sample.process import ProcessId
from jobtop.snapshot import Snapshot
from jobtop.text import printable
from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.rows import Row, RowList
from jobtop_tui.drawing.wrappers import unwrap


class Search:
    """One search. Only what hides its latest match stays open."""

    def __init__(self, main_view: MainView) -> None:
        self._view, self._cursor, self._row_list = main_view, main_view.cursor, main_view.row_list
        self._folding, self._start = self._row_list.folding, self._cursor.place
        self._indexed: tuple[Snapshot, list[tuple[Hashable, str]]] | None = None

    def find(self, text: str, steps: int = 0) -> tuple[int, int]:
        """Go to the first match, or `steps` matches on. Returns its place from 1, and how many there are."""
        wanted = text.casefold()
        found = [key for key, words in self._index() if wanted in words]
        found.sort(key=lambda key: not (isinstance(key, ProcessId) and str(key.pid) == text))
        if not found:
            self._fail(f"Nothing{' in this view' * self._row_list.view.filters} matches {printable(text)!r}")
            return 0, 0
        here = self._cursor.key
        index = (
            (found.index(here) + steps) % len(found) if steps and here in found else -(steps < 0) % len(found)
        )
        self._go_to(found[index])
        return index + 1, len(found)

    def find_pid(self, pid: int) -> None:
        if not (process := self._row_list.trees.processes.get(pid)):
            self._fail(f"No process has pid {pid}")
        elif not self._go_to(process.id):
            self._fail(f"The filters hide pid {pid}; Esc clears them")

    def undo(self) -> None:
        self._row_list.folding = self._folding
        self._cursor.place = self._start

    def _go_to(self, key: Hashable) -> bool:
        self._row_list.folding = self._folding
        return self._cursor.reveal(key)

    def _fail(self, reason: str) -> None:
        """Leave the cursor on nothing, so that the next key does not act on a match for part of the text."""
        self.undo()
        self._cursor.lose(reason)

    def _index(self) -> list[tuple[Hashable, str]]:
        """Each row's key and text, from the top, as if everything were open."""
        snapshot, view = self._view.snapshot, self._row_list.view
        if not self._indexed or self._indexed[0] is not snapshot:
            rows = list(self._row_list.rows())
            if not view.flat:
                places = {row.key: place for place, row in enumerate(rows)}
                opened = RowList(view._replace(folds=False))
                opened.update(snapshot)
                rows = sorted(
                    opened.rows(), key=lambda it: places.get(it.job.id if it.job else it.processes[0].job, 0)
                )
                rows.sort(key=self._is_wrapper)  # its command repeats that of the process that is meant
            self._indexed = snapshot, [(row.key, _words(row).casefold()) for row in rows]
        return self._indexed[1]

    def _is_wrapper(self, row: Row) -> bool:
        return any(unwrap(process, self._row_list.trees, lambda _: True)[1] for process in row.processes)


def _words(row: Row) -> str:
    if row.job:
        return " ".join((row.job.name, row.job.id, *row.job.aliases))
    process = row.processes[0]
    rank = () if process.rank is None else (f"rank {process.rank}",)
    return " ".join((str(process.pid), process.user, process.name, *rank, *process.command))
