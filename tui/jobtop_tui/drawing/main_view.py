"""The main screen's state and picture: gauges, findings and the table, with one cursor through both."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from jobtop.analysis.history import Histories
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Finding, Process, Snapshot
from jobtop.text import counted, printable
from jobtop_tui.drawing.action_targets import ActionTargets, members_of, targets_of
from jobtop_tui.drawing.columns import Column, Layout
from jobtop_tui.drawing.cursor import Cursor, Gone, Item, key_of
from jobtop_tui.drawing.findings import fitting_findings, offered
from jobtop_tui.drawing.header import header
from jobtop_tui.drawing.row_cache import RowCache
from jobtop_tui.drawing.rows import Row, RowList
from jobtop_tui.drawing.sparkline import Window
from jobtop_tui.drawing.styled_text import Line, clip, inset, joined, rule, with_background
from jobtop_tui.drawing.table import Table, whole_command
from jobtop_tui.drawing.verdict import memory_gap
from jobtop_tui.drawing.view import View


class MainView:
    def __init__(self, snapshot: Snapshot, histories: Histories) -> None:
        self.row_list = RowList()
        self.cursor = Cursor(self.row_list)
        self.tags: set[ProcessId] = set()
        self.span: float | None = None  # the sparklines' span in seconds; None follows the history
        self.columns: dict[Column[Any], bool] = {}  # those that the user has turned on or off
        self.scroll = 0  # of the commands, as in `Table`
        self.meters: Callable[[int, int], list[Line]] | None = None  # draws the cores, for a size
        self.badges: list[str] = []
        self.notice = ""
        self.page = 1
        self._top = self._first_finding = self._highest_pid = 0
        self._table: Table | None = None
        self._heading_at = -1
        self._items_at: dict[int, Item] = {}
        self._row_cache = RowCache(self.row_list)
        self.update(snapshot, histories)

    def update(self, snapshot: Snapshot, histories: Histories) -> None:
        self.snapshot, self.histories = snapshot, histories
        self.row_list.update(snapshot)
        self.cursor.update(snapshot.findings)
        self._highest_pid = max(self._highest_pid, max(self.row_list.trees.processes, default=0))

    def set_view(self, view: View) -> None:
        # With no cursor a key takes the first row, so only a new search clears one on what has ended.
        keep_gone = isinstance(self.cursor.item, Gone) and view.text in self.row_list.view.text
        self.row_list.view = view
        self.cursor.find_again()
        if isinstance(self.cursor.item, Gone) and not keep_gone:
            self.cursor.clear()  # the operator changed the view, so nothing moves unseen

    def chosen(self, action: str | None = None) -> Item | None:
        """The item that a key applies to. With no cursor yet, it is the first that suits the action."""
        if self.cursor.item is None:
            findings = () if self.row_list.view.filters else self.snapshot.findings
            suited: Iterator[Item] = (finding for finding in findings if action in (None, *offered(finding)))
            if first := next(chain(suited, self._first_match()), None):
                self.cursor.go_to(key_of(first))
        return self.cursor.item

    def targets(self, action: str) -> ActionTargets:
        """The tagged processes, or else what the cursor is on. Raises RefusedError."""
        processes = self.row_list.trees.processes
        if self.tags:
            tagged = tuple(p for tag in sorted(self.tags) if (p := processes.get(tag.pid)) and p.id == tag)
            if not tagged:
                raise RefusedError("The tagged processes have ended; U clears the tags")
            return targets_of(tagged, processes)
        item = self.chosen(action)
        if item is None or isinstance(item, Gone):
            raise RefusedError(item.reason if item else "There is no process to act on")
        return targets_of(item if isinstance(item, Finding) else item.job or item.processes, processes)

    def may_collect(self) -> bool:
        """Whether GC may work on what its key would apply to. Unlike `targets`, it moves no cursor."""
        processes, item = self.row_list.trees.processes, self.cursor.item
        members: Iterable[Process | None]
        if self.tags:
            members = (processes.get(tag.pid) for tag in self.tags)
        elif item is None:
            members = self.snapshot.processes
        elif isinstance(item, Finding):
            members = members_of(item, processes)
        elif isinstance(item, Gone) or (item.job and item.job.kind == "system"):
            members = ()
        else:
            members = members_of(item.job, processes) if item.job else item.processes
        return any(process and process.can_collect for process in members)

    def toggle_tag(self) -> None:
        row = self.chosen("tag")
        if isinstance(row, Row) and not (row.job and row.job.kind == "system"):
            members = members_of(row.job, self.row_list.trees.processes) if row.job else row.processes
            ids = {process.id for process in members}
            self.tags = self.tags - ids if ids <= self.tags else self.tags | ids
            self.cursor.move(1)

    def set_open(self, is_open: bool) -> None:
        if isinstance(row := self.chosen("fold"), Row):
            if is_open and row.wrappers and row.open is not False:
                self.row_list.show_wrappers(row.wrappers, True)
                self.cursor.go_to(row.wrappers[0].id)
            elif not is_open and row.processes and (worker := self.row_list.fold_wrappers(row.processes[0])):
                self.cursor.go_to(worker.id)
            elif row.open is (not is_open):
                self.row_list.set_open(row.key, is_open)
                self.cursor.find_again()
            elif not is_open:
                self.cursor.go_to(row.above)

    def toggle_jobs(self) -> None:
        jobs = [row for row in self.row_list.rows() if row.job and row.job.kind != "system"]
        jobs = [row for row in jobs if not row.is_idle] or jobs
        followed = self.cursor.followed and self.row_list.trees.processes[self.cursor.followed.pid].job
        all_closed = not any(row.open for row in jobs if row.key != followed)
        for row in jobs:
            self.row_list.set_open(row.key, all_closed)
        self.set_view(self.row_list.view)

    def scroll_commands(self, steps: int) -> None:
        """Scroll by half of the column a step, as far as the end of the longest command in view."""
        room = max(self._table.command_width, 2) if self._table else 2
        rows = (row for row in self._items_at.values() if isinstance(row, Row) and row.processes)
        last = max((len(whole_command(row.processes[0])) - room for row in rows), default=0) + 1
        start = self.scroll + steps * (room // 2)
        if abs(steps) == 1 and (self.scroll == 0 or (self.scroll > 1 and start < 1)):
            start = int(steps > 0 or self.scroll > 1)  # a step stops at the start of the whole command
        self.scroll = max(min(start, max(last, 1)), 0)

    def item_at(self, y: int) -> Item | None:
        return self._items_at.get(y)

    def column_at(self, x: int, y: int) -> Column[Any] | None:
        return self._table.column_at(x) if self._table and y == self._heading_at else None

    def draw(self, width: int, height: int) -> list[Line]:
        self._items_at = {}
        lines = header(self.snapshot, self.histories, self._window, self.badges, width, height)
        lines += self.meters(width, height) if self.meters else []
        ending = self.snapshot.ending
        for text in filter(None, (ending.summary if ending else "", self.notice)):
            parts = inset(text, width - 1, "strong")
            lines += [with_background(part, "badge", width) for part in parts]
        self._add_findings(lines, width, height)
        del lines[max(height - 4, 1) :]  # in a tiny terminal the tree comes first
        self._items_at = {y: item for y, item in self._items_at.items() if y < len(lines)}
        self._add_table(lines, width, height)
        return lines

    def draw_waiting(self, width: int) -> list[Line]:
        return inset(self.notice or "Waiting for the first snapshot…", width, "muted")

    def _first_match(self) -> Iterator[Row]:
        """The rows that match the filters themselves, and not only through a descendant."""
        rows = self.row_list.rows()
        if not self.row_list.view.filters:
            return rows
        return (
            row
            for row in rows
            if any(process.pid in self.row_list.filter.wanted for process in row.processes)
        )

    def _window(self, buckets: int) -> Window:
        return Window.at(self.snapshot.clock, self.histories.start, buckets, self.span)

    def _add_findings(self, lines: list[Line], width: int, height: int) -> None:
        """Add as many whole findings as fit. The rest are counted, and the cursor scrolls to them."""
        findings, room = self.snapshot.findings, max(height // 4, 2) + 1
        index = findings.index(self.cursor.item) if isinstance(self.cursor.item, Finding) else 0
        first = max(min(self._first_finding, index), index - room)
        while len(shown := fitting_findings(self.snapshot, first, width, room)) <= index - first and findings:
            first += 1
        while first and len(longer := fitting_findings(self.snapshot, first - 1, width, room)) > len(shown):
            first, shown = first - 1, longer  # there is room again for a more urgent one
        self._first_finding = first
        for finding, parts in shown:
            for part in parts:
                self._add(lines, finding, part, width)
        if more := len(findings) - len(shown):
            lines.append([(f"   and {counted(more, 'more finding')}; ↑ and ↓ go through them", "muted")])

    def _add(self, lines: list[Line], item: Item, line: Line, width: int) -> None:
        self._items_at[len(lines)] = item
        lines.append(with_background(line, "cursor", width) if key_of(item) == self.cursor.key else line)

    def _add_table(self, lines: list[Line], width: int, height: int) -> None:
        layout = Layout(self.snapshot, width, self._highest_pid)
        table = Table.of(self.snapshot, width, self._highest_pid).with_columns(self.columns, layout)
        self._table = table = table._replace(scroll=self.scroll)
        window = self._window(table.buckets or 1)
        self._row_cache.begin(self.snapshot, self.histories, table, window)
        self._heading_at = len(lines)
        lines.append(with_background(table.heading(self.row_list.view, window.span), "heading", width))
        self.page = max(height - len(lines) - 1, 1)
        rows = self._rows_in_view()
        for row in rows[: self.page]:
            if isinstance(row, Gone):
                self._add(lines, row, [(f" {row.reason}", "muted")], width)
            else:
                self._add(
                    lines, row, self._row_cache.line(row, bool(self.tags) and self._is_tagged(row)), width
                )
        if not rows:
            lines.append(
                [(" No process matches." if self.row_list.view.filters else " No processes.", "muted")]
            )
        lines += [[]] * (height - 1 - len(lines))
        more = "↑" * (self._top > 0) + "↓" * (len(rows) > self.page)
        lines.append(
            rule(
                width,
                self._choices() or self._memory_note(rows),
                [(f"more {more}", "muted")] if more else None,
            )
        )

    def _memory_note(self, rows: list[Row | Gone]) -> Line:
        """Why a job's rows do not add up to its memory: the cursor's job, or else the first in view."""
        item, jobs = self.cursor.item, self.row_list.jobs
        in_view = [row.job for row in rows[: self.page] if isinstance(row, Row) and row.open]
        own = [item.job or jobs.get(item.processes[0].job)] if isinstance(item, Row) else []
        for job in filter(None, (*own, *in_view)):
            if gap := memory_gap(job, self.row_list.trees.processes):
                return [(f"{clip(printable(job.name), 16)}: {gap}", "muted")]
        return []

    def _rows_in_view(self) -> list[Row | Gone]:
        """The rows that fit, and one more if there is one."""
        if (index := self.cursor.row_index) is not None:
            self._top = min(max(self._top, index - self.page + 1), index)
        else:
            self._top = 0
        rows: Iterator[Row | Gone] = self.cursor.rows()
        listed = list(islice(rows, self._top + self.page + 1))
        self._top = max(min(self._top, len(listed) - self.page), 0)
        return listed[self._top :]

    def _is_tagged(self, row: Row) -> bool:
        """Whether a row is marked as tagged. A closed job or a fold is if any of its processes is."""
        closed = None if row.open else row.job
        members = members_of(closed, self.row_list.trees.processes) if closed else row.processes
        return any(process.id in self.tags for process in (*members, *row.wrappers))

    def _choices(self) -> Line:
        view = self.row_list.view
        choices = [
            f"filter: {printable(view.text)}" if view.text else "",
            "" if view.user is None else f"user: {printable(view.user)}",
            "problems only" if view.problems else "",
            "flat" if view.flat else "",
            "reversed" if view.reverse and not view.sort else "",
            f"{len(self.tags)} tagged" if self.tags else "",
            f"following {self.cursor.followed.pid}" if self.cursor.followed else "",
            "whole commands; ← → scroll" if self.scroll else "",
        ]
        return joined([[(choice, "accent")] for choice in choices if choice], (" · ", "faint"))
