"""The cursor, which follows a finding, a job or a process, and never a row number."""

from collections.abc import Hashable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from jobtop.sample.process import ProcessId
from jobtop.snapshot import Finding
from jobtop.text import printable
from jobtop_tui.drawing.rows import Row, RowList


class Gone(NamedTuple):
    """Stands in for what the cursor was on, so that the next key does not land on a neighbour."""

    key: Hashable
    reason: str


Item = Finding | Row | Gone


def key_of(item: Item) -> Hashable:
    return ("finding", item.id) if isinstance(item, Finding) else item.key


class Cursor:
    def __init__(self, row_list: RowList) -> None:
        self.item: Item | None = None  # None until the first key, so that the most urgent job stays in view
        self.row_index: int | None = None
        self.followed: ProcessId | None = None  # while the cursor is on it, whatever would hide it is opened
        self._last: Finding | Row | None = None
        self._row_list = row_list
        self._findings: tuple[Finding, ...] = ()

    @property
    def key(self) -> Hashable:
        return None if self.item is None else key_of(self.item)

    @property
    def place(self) -> tuple[Item | None, Finding | Row | None, int | None]:
        """Where the cursor is. Setting it goes back there."""
        return self.item, self._last, self.row_index

    @place.setter
    def place(self, place: tuple[Item | None, Finding | Row | None, int | None]) -> None:
        self.item, self._last, self.row_index = place
        self.find_again()

    def update(self, findings: tuple[Finding, ...]) -> None:
        self._findings = findings
        if isinstance(self.key, ProcessId):
            process = self._row_list.trees.processes.get(self.key.pid)
            if process and process.id == self.key:
                self._row_list.keep_in_view(process)
        self.find_again()

    def find_again(self) -> None:
        if self._last is not None:
            key = key_of(self._last)
            if not (self.reveal(key) if key == self.followed else self.go_to(key)):
                self.item, self.followed = Gone(key, self._why_gone(self._last)), None
        if isinstance(self.item, Gone):
            self.row_index = sum(1 for _ in islice(self._row_list.rows(), self.row_index or 0))

    def reveal(self, key: Hashable) -> bool:
        """Go to a row, and open the job, the parents and the fold that hide a process."""
        if (found := self.go_to(key)) or not isinstance(key, ProcessId):
            return found
        row_list, trees = self._row_list, self._row_list.trees
        process = trees.processes.get(key.pid)
        if not process or process.id != key:
            return False
        row_list.set_open(process.job, True)
        for pid in trees.with_ancestors([key.pid]) - {key.pid}:
            row_list.set_open(trees.processes[pid].id, True)
        row_list.keep_in_view(process)
        return self.go_to(key)

    def lose(self, reason: str) -> None:
        """Be on nothing until the next move."""
        self.item, self._last, self.followed = Gone(reason, reason), None, None
        self.find_again()

    def go_to(self, key: Hashable) -> bool:
        for index, item in enumerate(self.items()):
            if key_of(item) == key:
                self._place(index, item)
                return True
        return False

    def clear(self) -> None:
        self.item = self.row_index = self._last = self.followed = None

    def move(self, steps: int) -> None:
        if self.item is None:
            index = steps - 1
        elif isinstance(self.item, Finding):
            index = self._findings.index(self.item) + steps
        else:
            index = len(self._findings) + (self.row_index or 0) + steps
            index -= isinstance(self.item, Gone) and steps > 0  # its row goes as the cursor leaves
        if passed := list(islice(self.items(), max(index, 0) + 1)):
            self._place(len(passed) - 1, passed[-1])

    def items(self) -> Iterator[Finding | Row]:
        return chain(self._findings, self._row_list.rows())

    def rows(self) -> Iterator[Row | Gone]:
        rows = self._row_list.rows()
        return chain(islice(rows, self.row_index), [self.item], rows) if isinstance(self.item, Gone) else rows

    def _place(self, index: int, item: Finding | Row) -> None:
        self.item = self._last = item
        self.followed = self.followed if self.followed == self.key else None
        self.row_index = None if isinstance(item, Finding) else index - len(self._findings)

    def _why_gone(self, item: Finding | Row) -> str:
        if isinstance(item, Finding):
            return f"No longer found: {printable(item.summary)}"
        if item.job:
            what, alive = item.job.name, item.job.id in self._row_list.jobs
        else:
            first, now = item.processes[0], self._row_list.trees.processes
            many = len(item.processes) > 1
            what = f"The fold of {first.name}" if many else f"pid {first.pid} ({first.name})"
            alive = any(p.pid in now and now[p.pid].id == p.id for p in item.processes)
        return printable(f"{what} {'is no longer in this view' if alive else 'has ended'}")
