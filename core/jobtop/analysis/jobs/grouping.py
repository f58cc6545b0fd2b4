"""Keeps each process in its job as the tree changes."""

from dataclasses import dataclass, field

from jobtop.analysis.tree import Change, ProcessTree
from jobtop.config import Config
from jobtop.sample import ProcessSample, Sample
from jobtop.snapshot import JobKind


@dataclass
class Group:
    """A job without its figures. It is never empty."""

    id: str
    name: str
    kind: JobKind
    user: str
    start_time: float
    pids: dict[int, None] = field(default_factory=dict)


class Grouping:
    def __init__(self, config: Config, tree: ProcessTree) -> None:
        self.groups: dict[str, Group] = {}
        self.job_of: dict[int, str] = {}
        self._tree = tree

    def update(self, sample: Sample, change: Change) -> tuple[set[int], set[str]]:
        """Returns the pids that joined a job, and the ids of the jobs whose members or name changed."""
        jobs = {self._leave(pid) for pid in change.ended}
        new = [self._tree.processes[pid] for pid, before in change.before.items() if not before]
        for process in sorted(new, key=lambda p: (p.start_time, p.pid)):
            jobs.add(self._join(process))
        return {process.pid for process in new}, jobs

    def _join(self, process: ProcessSample) -> str:
        job = self.job_of.get(process.ppid) if process.ppid > 1 else None
        job = self.job_of[process.pid] = job or f"tree:{process.pid}"
        group = Group(job, process.name, "tree", process.user, process.start_time)
        self.groups.setdefault(job, group).pids[process.pid] = None
        return job

    def _leave(self, pid: int) -> str:
        group = self.groups[self.job_of.pop(pid)]
        del group.pids[pid]
        if not group.pids:
            del self.groups[group.id]
        return group.id
