"""Keeps each process in its job as the tree changes."""

import heapq
import itertools
from collections.abc import Iterable

from jobtop.analysis.jobs.assignment import Assigner, Assignment
from jobtop.analysis.jobs.group import Group, JobKey
from jobtop.analysis.jobs.naming import Names
from jobtop.analysis.jobs.orphan_groups import OrphanGroups
from jobtop.analysis.jobs.orphan_verdicts import OrphanClassifier
from jobtop.analysis.jobs.programs import LAUNCHERS, SESSION_ROLES, Program, program_of
from jobtop.analysis.jobs.reparenting import Reparenting
from jobtop.analysis.jobs.shown_ids import ShownIds
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.sample.probes import Container
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample

_JOB_STARTERS = SESSION_ROLES | LAUNCHERS


class Grouping:
    """The jobs, and the job of each process. An update revisits only the processes that changed."""

    def __init__(self, tree: ProcessTree, orphan_after: float) -> None:
        self.groups: dict[str, Group] = {}
        self.job_of: dict[int, str] = {}
        self.outsiders: set[int] = set()  # may lie in the cgroup of a job that they are no part of
        self.programs: dict[int, Program] = {}
        self.job_starters: set[int] = set()  # shells, terminals, supervisors, agents and launchers
        self.tasks: set[str] = set()  # the ids of ClearML's jobs
        self.assignments: dict[int, Assignment] = {}
        self.reparenting = Reparenting(tree)
        self.classifier = OrphanClassifier(tree, self.programs, self.reparenting.parent_deaths, orphan_after)
        self.orphan_groups = OrphanGroups(tree, self.reparenting, self.programs, self.classifier)
        self._tree = tree
        self._groups_by_key: dict[JobKey, Group] = {}
        self._assigner = Assigner(
            tree, self.reparenting, self.orphan_groups, self.programs, self.assignments, self._groups_by_key
        )
        self._names = Names(tree, self.programs, self.groups)
        self._shown_ids = ShownIds()
        self._revisited: dict[str, list[ProcessSample]] = {}  # by job
        self._own_pid: int | None = None
        self._containers: dict[str, Container] | None = None
        self._moved: set[int] = set()
        self._changed_jobs: set[str] = set()

    def update(self, sample: Sample, change: Change) -> tuple[set[int], set[str]]:
        """Take in a sample.

        Returns the pids that joined a job, and the ids of the jobs whose members or name changed.
        """
        self._moved, self._changed_jobs, self._revisited = set(), set(), {}
        for pid in change.ended:
            self._leave(pid)
            del self.programs[pid]
            self.job_starters.discard(pid)
        altered = [process for process in sample.changed if _is_altered(change.before[process.pid], process)]
        for process in altered:
            program = self.programs[process.pid] = program_of(process)
            (self.job_starters.add if program.role in _JOB_STARTERS else self.job_starters.discard)(
                process.pid
            )
        altered += self.reparenting.update(sample, change, altered)
        # What a process is depends on what its parent is.
        stale = {process.pid: process for process in altered}
        stale |= {child.pid: child for process in altered for child in self._tree.children(process.pid)}
        if sample.own_pid != self._own_pid:  # a recorder's history gives way to this jobtop's own samples
            self._own_pid, stale = sample.own_pid, self._tree.processes
        self.classifier.update(sample)
        joined = self.orphan_groups.update(change, stale.values())
        if stale or joined:
            self._assigner.update(sample)
            self._assign_all(stale.keys() | joined)
        self._rename(self._shown_ids.changes(self.groups.values(), sample.traces.slurm_jobs))
        self._name_containers(sample.traces.containers)
        self._changed_jobs |= self._names.update(self._changed_jobs.union(self._revisited), self._revisited)
        return self._moved, self._changed_jobs

    def group_of(self, key: JobKey) -> Group | None:
        return self._groups_by_key.get(key)

    def _name_containers(self, names: dict[str, Container] | None) -> None:
        """Give containers and pods their names. One keeps its name while it lasts."""
        jobs = self._changed_jobs if names is self._containers else self.groups
        self._containers = names
        for job in names.keys() & jobs if names else ():
            if names and (group := self.groups.get(job)) and group.container != names[job]:
                group.container = names[job]
                self._changed_jobs.add(job)

    def _assign_all(self, pids: set[int]) -> None:
        """Assign the processes oldest first, so that a parent has its job before its children need it."""
        processes = self._tree.processes
        queue = sorted((processes[pid].start_time, pid) for pid in pids)
        while queue:
            pids.remove(pid := heapq.heappop(queue)[1])
            for other in self._assign(processes[pid]):
                if other.pid not in pids:
                    pids.add(other.pid)
                    heapq.heappush(queue, (other.start_time, other.pid))

    def _assign(self, process: ProcessSample) -> Iterable[ProcessSample]:
        """Assign one process, and return the processes whose jobs may have to change as a result."""
        pid, assignment = process.pid, self._assigner.assignment(process)
        before = self.assignments.get(pid)
        if not before or before.key != assignment.key:
            if before:
                self._leave(pid)
            self._join(process, assignment.key)
        self.assignments[pid] = assignment
        (self.outsiders.add if assignment.outsider else self.outsiders.discard)(pid)
        group = self._groups_by_key[assignment.key]
        self._revisited.setdefault(group.id, []).append(process)
        has_new_user = self._update_user(group, process, assignment)
        self._shown_ids.note(group, process)
        if has_new_user:
            return map(self._tree.processes.__getitem__, list(group.pids))
        return () if assignment == before else self._tree.children(pid)

    def _update_user(self, group: Group, process: ProcessSample, assignment: Assignment) -> bool:
        """Give the job to the user for whom Slurm started it, whoever carried its tag first.

        Returns whether its uid changed.
        """
        uid = group.uid
        # A step's first process can be root's.
        proves_user = assignment.proven and (not group.user_proven or uid == 0)
        if proves_user or (len(group.pids) == 1 and group.kind != "system"):
            group.uid, group.user_proven = process.uid, group.user_proven or assignment.proven
        if process.uid == group.uid and process.user != group.user:
            group.user = process.user
            self._changed_jobs.add(group.id)
        return group.uid != uid

    def _join(self, process: ProcessSample, key: JobKey) -> None:
        if not (group := self._groups_by_key.get(key)):
            job = self._free_id(key.id)
            group = Group(job, "", key.kind, process.user, process.start_time, key, process.uid)
            self.groups[job] = self._groups_by_key[key] = group
            if key.kind == "clearml":
                self.tasks.add(job)
        group.pids[process.pid] = None
        self.job_of[process.pid] = group.id
        self._moved.add(process.pid)
        self._changed_jobs.add(group.id)

    def _free_id(self, wanted: str) -> str:
        ids = itertools.chain([wanted], (f"{wanted}.{n}" for n in itertools.count(2)))
        return next(itertools.filterfalse(self.groups.__contains__, ids))

    def _rename(self, changes: list[tuple[Group, str]]) -> None:
        for group, _ in changes:
            del self.groups[group.id]
            self._names.forget(group.id)
            self._changed_jobs.add(group.id)
        for group, shown in changes:
            group.id = self._free_id(shown)
            self.groups[group.id] = group
            self.job_of |= dict.fromkeys(group.pids, group.id)
            self._moved.update(group.pids)
            self._changed_jobs.add(group.id)

    def _leave(self, pid: int) -> None:
        group = self.groups[self.job_of.pop(pid)]
        del group.pids[pid]
        del self.assignments[pid]
        self.outsiders.discard(pid)
        self._changed_jobs.add(group.id)
        if not group.pids:
            del self.groups[group.id], self._groups_by_key[group.key]
            self.tasks.discard(group.id)
            self._shown_ids.forget(group.key)
            self._names.forget(group.id)


def _is_altered(before: ProcessSample | None, now: ProcessSample) -> bool:
    """Whether it changed in more than its figures."""
    return before is None or (
        (before.ppid, before.name, before.user, before.session, before.group, before.stack, before.launch)
        != (now.ppid, now.name, now.user, now.session, now.group, now.stack, now.launch)
        or before.uid != now.uid
        or (now.state == "zombie") != (before.state == "zombie")
    )
