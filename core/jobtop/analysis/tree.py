"""The processes of the latest sample, and who is whose parent."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample


@dataclass
class Change:
    """The processes that one sample changed or ended."""

    before: dict[int, ProcessSample | None] = field(default_factory=dict)  # of each changed pid; None if new
    ended: dict[int, ProcessSample] = field(default_factory=dict)


class ProcessTree:
    """The processes by pid, with an index of their children."""

    def __init__(self) -> None:
        self.processes: dict[int, ProcessSample] = {}
        self._children: dict[int, dict[int, None]] = {}

    def update(self, sample: Sample) -> Change:
        change = Change()
        for pid in sample.ended:
            if ended := self.processes.pop(pid, None):
                change.ended[pid] = ended
                self._unlink(ended)
        for process in sample.changed:
            before = change.before[process.pid] = self.processes.get(process.pid)
            self.processes[process.pid] = process
            if before and before.ppid == process.ppid:
                continue
            if before:
                self._unlink(before)
            self._children.setdefault(process.ppid, {})[process.pid] = None
        return change

    def parent(self, process: ProcessSample) -> ProcessSample | None:
        parent = self.processes.get(process.ppid)
        # A process cannot be older than its parent: that pid has been reused.
        return (
            parent if parent and parent.start_time <= process.start_time and parent is not process else None
        )

    def children(self, pid: int) -> list[ProcessSample]:
        return [self.processes[child] for child in self._children.get(pid, ()) if child != pid]

    def ancestors(self, process: ProcessSample) -> Iterator[ProcessSample]:
        """The process's ancestors, nearest first."""
        for _ in self.processes:  # reads are not atomic, so parents can form a loop
            if not (parent := self.parent(process)):
                return
            yield (process := parent)

    def descendants(self, pid: int) -> Iterator[ProcessSample]:
        """The process's descendants, parents before their children."""
        seen, unvisited = {pid}, [pid]
        while unvisited:
            for child in self.children(unvisited.pop()):
                if child.pid not in seen:
                    seen.add(child.pid)
                    unvisited.append(child.pid)
                    yield child

    def _unlink(self, process: ProcessSample) -> None:
        siblings = self._children[process.ppid]
        del siblings[process.pid]
        if not siblings:
            del self._children[process.ppid]
