"""Which processes share a row, as a fold or as a program with its wrappers, and the order of such rows."""

from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from jobtop.sample.process import ProcessId
from jobtop.snapshot import Process, gpu_memory_of, held_by, sum_of_known
from jobtop_tui.drawing.columns import OPTIONAL_SUMS
from jobtop_tui.drawing.process_tree import JobTrees, Parent, likeness
from jobtop_tui.drawing.view import Filter, View
from jobtop_tui.drawing.wrappers import is_idle_shell, unwrap

Group = tuple[int, ...]  # the pids of one process, or of a fold


class Siblings:
    """Groups and sorts a parent's children on demand, and keeps the result until they change."""

    def __init__(self, trees: JobTrees, passing: Filter, view: View) -> None:
        self._trees, self._filter, self._view = trees, passing, view
        self._groups: dict[Parent, list[Group]] = {}
        self.flagged: set[int] = set()  # a process that a finding names always has a row
        self.unwrapped: frozenset[ProcessId] = frozenset()  # the wrappers that the operator asked to see

    def set_view(self, view: View) -> None:
        before, self._view = self._view, view
        if (before.sort, before.reverse, not before.text) != (view.sort, view.reverse, not view.text):
            self._groups.clear()

    def set_unwrapped(self, wrappers: frozenset[ProcessId]) -> None:
        self.unwrapped = wrappers
        self._groups.clear()

    def forget(self, changed: Iterable[Process], regrouped: set[Parent]) -> None:
        """Drop the groups that an update of the trees has outdated."""
        if self._view.sort:  # a wrapper sorts by the process that it is folded into
            below = [*(process.pid for process in changed), *(p for p in regrouped if isinstance(p, int))]
            regrouped = regrouped | {
                self._trees.parent(pid) or 0 for pid in self._trees.with_ancestors(below)
            }
        for parent in regrouped:
            self._groups.pop(parent, None)

    def under(self, parent: Parent) -> list[Group]:
        """A parent's children in order, with the childless ones that look alike in one group."""
        if (groups := self._groups.get(parent)) is None:
            processes, children, column = self._trees.processes, self._trees.children, self._view.sort
            alike: dict[Hashable, list[int]] = {}
            for pid in sorted(children(parent)):
                alone = not self._view.folds or children(pid)
                alike.setdefault(pid if alone else likeness(processes[pid]), []).append(pid)
            groups = list(map(tuple, alike.values()))
            if column:
                groups.sort(
                    key=lambda pids: column.order(column.of_processes(self._figures(pids))),
                    reverse=self._view.reverse,
                )
            else:
                groups.sort(key=lambda pids: is_idle_shell(processes[pids[0]], self._trees))
            if groups:
                self._groups[parent] = groups
        return groups

    def visible_under(self, parent: Parent) -> list[Group]:
        if (shown := self._filter.shown) is None:
            return self.under(parent)
        groups = (tuple(filter(shown.__contains__, pids)) for pids in self.under(parent))
        return [pids for pids in groups if pids]

    def unwrap(self, top: Process) -> tuple[Process, tuple[Process, ...]]:
        """The process whose row stands for `top`, and the wrappers that are folded into it."""
        if self._view.text or not self._view.folds:
            return top, ()
        worker, wrappers = unwrap(
            top, self._trees, lambda it: it.pid not in self.flagged and it.id not in self.unwrapped
        )
        shown = self._filter.shown
        return (worker, wrappers) if shown is None or worker.pid in shown else (top, ())

    def _figures(self, pids: Group) -> Sequence[Process]:
        members = [self._trees.processes[pid] for pid in pids]
        if len(pids) > 1 or not self._trees.children(pids[0]):
            return members
        worker, wrappers = self.unwrap(members[0])
        return [total_of(worker, wrappers) or worker]


def total_of(process: Process, hidden: Sequence[Process]) -> Process | None:
    """The process with the figures of the hidden ones added, or None if there are none."""
    if not hidden:
        return None
    members = process, *hidden
    optional = (name for name in OPTIONAL_SUMS if hasattr(process, name))
    return replace(
        process,
        held=sum(map(held_by, members)),
        cpu_percent=sum_of_known(p.cpu_percent for p in members),
        gpu_memory=gpu_memory_of(members),
        **{name: sum_of_known(getattr(p, name, None) for p in members) for name in optional},
    )
