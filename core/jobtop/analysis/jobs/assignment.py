"""The rules that put one process in a job, strongest proof first. `kill --job` acts on what they decide."""

from collections.abc import Mapping
from typing import NamedTuple

from jobtop.analysis.jobs.cgroup_names import Owner, owner_of
from jobtop.analysis.jobs.env_tags import batch_job, stepped_job, tagged_job
from jobtop.analysis.jobs.group import Group, JobKey
from jobtop.analysis.jobs.orphan_groups import OrphanGroups
from jobtop.analysis.jobs.programs import FIRST_HUMAN_UID, LAUNCHERS, SESSION_ROLES, Program, is_system
from jobtop.analysis.jobs.reparenting import Reparenting
from jobtop.analysis.tree import ProcessTree
from jobtop.sample import ProcessSample, Sample
from jobtop.snapshot import JobKind

SYSTEM = JobKey("system", "system", name="system")
NOBODY = 65534  # the uid to which a program drops its rights, and no person's
_NAMED = frozenset({"slurm", "clearml"})  # say more than the container that they run in
_SCHEDULED = _NAMED | {"pod", "container", "run"}  # they keep their orphans


class Assignment(NamedTuple):
    claim: JobKey
    proven: bool = False  # by its cgroup or its descent from slurmstepd, which no tag can fake
    guest: bool = False  # it may lie in the cgroup of a job that it is no part of


class Assigner:
    def __init__(
        self,
        tree: ProcessTree,
        reparenting: Reparenting,
        orphan_groups: OrphanGroups,
        programs: Mapping[int, Program],
        assignments: Mapping[int, Assignment],
        groups: Mapping[JobKey, Group],
    ) -> None:
        self._tree, self._parentage, self._broods = tree, reparenting, orphan_groups
        self._programs, self._assignments, self._groups = programs, assignments, groups
        self._own_pid: int | None = None
        self._own_line: set[int] = set()
        self._own_owner: Owner | None = None
        self._root: int | None = None
        self._root_seat: Assignment | None = None

    def update(self, sample: Sample) -> None:
        """Learn where jobtop stands. What surrounds it is the operator's place of work, and not a job."""
        self._root = sample.attached.pid if sample.attached else None
        self._own_pid = None if sample.attached else sample.own_pid
        own = self._tree.processes.get(self._own_pid or 0)
        self._own_line = {own.pid, *(p.pid for p in self._tree.ancestors(own))} if own else set()
        self._own_owner = owner_of((own and own.launch.owner_cgroup) or sample.own_cgroup)

    def assignment(self, process: ProcessSample) -> Assignment:
        program = self._programs[process.pid]
        parent = self._parentage.maker(process)
        if parent and parent.pid not in self._assignments:
            parent = None
        assignment = (
            self._guest(process, program, parent)
            or self._scheduled(process, program, parent)
            or self._plain(process, program, parent)._replace(guest=self._is_runner(program, parent))
        )
        if process.pid == self._root and not self._root_seat:
            self._root_seat = assignment
        return assignment

    def _guest(
        self, process: ProcessSample, program: Program, parent: ProcessSample | None
    ) -> Assignment | None:
        if program.role == "shared":
            return Assignment(SYSTEM if is_system(process, program) else _tree_of(process), guest=True)
        if process.pid == self._own_pid and program.role == "wrapper":
            return Assignment(_tree_of(process), guest=True)
        return self._assignments[parent.pid] if parent and process.name == "jobtop-nvml" else None

    def _is_runner(self, program: Program, parent: ProcessSample | None) -> bool:
        """Another `jobtop run` or its idle `cat`, which are no second job in their job's cgroup."""
        titles = program.title, parent and program.title == "cat" and self._programs[parent.pid].title
        return program.role == "wrapper" and "jobtop" in titles

    def _scheduled(
        self, process: ProcessSample, program: Program, parent: ProcessSample | None
    ) -> Assignment | None:
        owner = owner_of(process.launch.owner_cgroup)
        if owner and owner.kind == "slurm":
            return Assignment(JobKey(*owner), proven=True)
        if parent and (job := stepped_job(parent)):
            return Assignment(JobKey(job, "slurm"), proven=True)
        if parent and self._assignments[parent.pid].proven:
            return self._assignments[parent.pid]
        if owner and (owner.kind == "service" or owner == self._own_owner):
            owner = None
        if program.role in SESSION_ROLES:
            return owner and Assignment(JobKey(*owner))
        kept = self._kept(process, parent)
        if kept and kept.proven:
            return kept
        claim = owner and JobKey(*owner)
        if process.launch.tags:
            tagged = self._tagged(process, parent, "slurm") or self._tagged(process, parent, "clearml")
            claim = tagged or claim or self._tagged(process, parent, "run")
        # One that cleared its environment, or whose environment cannot be read, stays with its parent.
        above = self._assignments[parent.pid] if parent else kept
        if above and above.claim.kind in _SCHEDULED and (not claim or claim.kind not in _NAMED):
            return above if above.claim.kind in _NAMED or not claim else Assignment(claim)
        return claim and Assignment(claim)

    def _tagged(self, process: ProcessSample, parent: ProcessSample | None, kind: JobKind) -> JobKey | None:
        if not (job := tagged_job(process, kind)):
            return None
        if parent and tagged_job(parent, kind) == job:
            # An inherited tag counts only if it did for the parent, so an old one in a tmux never does.
            above = self._assignments[parent.pid].claim
            if above.id == job:
                return above
            if self._programs[parent.pid].role not in SESSION_ROLES - {"terminal"} and process.name != "srun":
                return None
        claim = JobKey(job, kind, self._runner_start(process, job) if kind == "run" else "")
        group = self._groups.get(claim)
        return claim if not group or group.uid == process.uid else None

    def _runner_start(self, process: ProcessSample, job: str) -> float | str:
        """When its `jobtop run` started, if that still lives."""
        pid = job.partition(":")[2]
        runner = self._tree.processes.get(int(pid)) if pid.isdecimal() else None
        if runner and runner.start_time <= process.start_time:
            return runner.start_time
        before = self._assignments.get(process.pid)
        return before.claim.origin if before and before.claim.id == job else ""

    def _kept(self, process: ProcessSample, parent: ProcessSample | None) -> Assignment | None:
        """A process stays in its job when it loses its parent."""
        assignment = None if parent else self._assignments.get(process.pid)
        if assignment and assignment.claim.kind == "slurm" and not assignment.proven:
            return assignment if self._groups[assignment.claim].uid == process.uid else None
        return assignment

    def _plain(self, process: ProcessSample, program: Program, parent: ProcessSample | None) -> Assignment:
        if (orphan_group := self._broods.of.get(process.pid)) and process.pid in orphan_group.abandoned:
            name = f"orphans of {orphan_group.script}" if orphan_group.script else "orphans"
            return Assignment(
                JobKey(f"orphans:{orphan_group.first.pid}", "orphans", orphan_group.first.start_time, name)
            )
        if program.role in SESSION_ROLES:
            return Assignment(self._host(process, program, parent))
        above = self._assignments[parent.pid] if parent and not self._starts_trees(parent, process) else None
        if program.role in LAUNCHERS and not (above and (self._root or above.claim.kind == "launch")):
            return Assignment(JobKey(f"{program.role}:{process.pid}", "launch", process.start_time))
        kept = self._kept(process, parent) if process.pid in self._parentage.losses else None
        if kept and not (orphan_group and kept.claim.kind == "orphans"):
            return kept
        service = self._service(process, parent)
        if above and not service:
            return above
        if is_system(process, program) and not process.terminal and (not parent or self._is_init(parent)):
            return Assignment(SYSTEM)
        return Assignment(service or self._joined(process, parent) or _tree_of(process))

    def _host(self, process: ProcessSample, program: Program, parent: ProcessSample | None) -> JobKey:
        logs_in = (
            parent and self._assignments[parent.pid].claim == SYSTEM and program.title.startswith("sshd")
        )
        if logs_in or is_system(process, program):
            return SYSTEM
        if parent and program.shell and self._programs[parent.pid].role == "terminal":
            return self._assignments[parent.pid].claim
        return self._service(process, parent) or _tree_of(process)

    def _starts_trees(self, parent: ProcessSample, child: ProcessSample) -> bool:
        if self._programs[parent.pid].role in SESSION_ROLES:
            return True
        if parent.pid in self._own_line and (child.pid not in self._own_line or parent.pid == 1):
            return True
        return not self._root and self._runs_for_another(parent, child)

    def _runs_for_another(self, parent: ProcessSample, child: ProcessSample) -> bool:
        """Whether a daemon has started a job: one with a job's id or a person's uid that it lacks itself."""
        if self._programs[parent.pid].role != "work" or not (child.launch.command and parent.launch.command):
            return False
        is_daemon = self._assignments[parent.pid].claim.kind in {"service", "system"}
        if batch_job(child) not in {None, batch_job(parent)}:
            return parent.launch.tags is not None
        as_person = parent.uid < FIRST_HUMAN_UID <= child.uid and child.uid != NOBODY
        own_session = child.session == child.pid
        # A server's workers change user too, but are forks of it.
        return as_person and not child.forked and (is_daemon or own_session)

    def _is_init(self, parent: ProcessSample) -> bool:
        return parent.pid == 1 or self._assignments[parent.pid].claim == SYSTEM

    def _service(self, process: ProcessSample, parent: ProcessSample | None) -> JobKey | None:
        """Only for the process at the top of a service's cgroup."""
        owner = owner_of(process.launch.owner_cgroup)
        if not owner or owner.kind != "service" or owner == self._own_owner or self._root:
            return None
        if parent and owner_of(parent.launch.owner_cgroup) == owner:
            return None
        # What a job of the service has left behind lies at the top too.
        group = self._groups.get(JobKey(*owner))
        is_job = group and group.uid != process.uid and process.uid >= FIRST_HUMAN_UID
        return None if is_job or batch_job(process) else JobKey(*owner)

    def _joined(self, process: ProcessSample, parent: ProcessSample | None) -> JobKey | None:
        """The job of the rest of its pipeline, or of the script that put it in the background."""
        if self._root_seat and process.pid != self._root and not self._tree.parent(process):
            return self._root_seat.claim
        before = self._assignments.get(process.pid)
        if process.group == process.pid or (parent and parent.group == process.group):
            return None
        leader = self._tree.processes.get(process.group)
        if not leader or leader.pid not in self._assignments:
            return before.claim if before and before.claim.id == f"tree:{process.group}" else None
        if batch_job(leader) != batch_job(process):
            return None
        if leader.uid != process.uid or leader.pid == 1 or self._starts_trees(leader, process):
            return None
        claim = self._assignments[leader.pid].claim
        return claim if claim.kind in {"tree", "launch"} else None


def _tree_of(process: ProcessSample) -> JobKey:
    return JobKey(f"tree:{process.pid}", "tree", process.start_time)
