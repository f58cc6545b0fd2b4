"""The rules that put one process in a job, strongest proof first. `kill --job` acts on what they decide."""

from collections.abc import Mapping
from typing import NamedTuple

from jobtop.analysis.jobs import ray
from jobtop.analysis.jobs.cgroup_names import Owner, owner_of
from jobtop.analysis.jobs.env_tags import batch_job, stepped_job, tagged_job
from jobtop.analysis.jobs.group import Group, JobKey
from jobtop.analysis.jobs.orphan_groups import OrphanGroups
from jobtop.analysis.jobs.programs import (
    FIRST_HUMAN_UID,
    HELPERS,
    LAUNCHERS,
    SESSION_ROLES,
    Program,
    is_system,
)
from jobtop.analysis.jobs.reparenting import Reparenting
from jobtop.analysis.tree import ProcessTree
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample
from jobtop.shims import shim_of
from jobtop.snapshot import BATCH_KINDS, JobKind

SYSTEM = JobKey("system", "system", name="system")
NOBODY = 65534  # the uid to which a program drops its rights, and no person's
_NAMED = BATCH_KINDS | {"clearml"}  # kinds that say more than the container that they run in
_SCHEDULED = _NAMED | {"pod", "container", "run"}  # kinds that keep their orphans
_TAGGED: tuple[JobKind, ...] = ("slurm", "pbs", "lsf", "clearml")  # Slurm can set PBS's tags too


class Assignment(NamedTuple):
    """The job that one process is put in."""

    key: JobKey
    proven: bool = False  # by its cgroup or its descent from slurmstepd, which no tag can fake
    outsider: bool = False  # it may lie in the cgroup of a job that it is no part of


class Assigner:
    """Chooses a process's job, given the jobs of the processes older than it."""

    def __init__(
        self,
        tree: ProcessTree,
        reparenting: Reparenting,
        orphan_groups: OrphanGroups,
        programs: Mapping[int, Program],
        assignments: Mapping[int, Assignment],
        groups: Mapping[JobKey, Group],
    ) -> None:
        self._tree, self._reparenting, self._orphan_groups = tree, reparenting, orphan_groups
        self._programs, self._assignments, self._groups = programs, assignments, groups
        self._own_pid: int | None = None
        self._own_since = 0.0  # the clock of this jobtop's first sample
        self._own_ancestry: set[int] = set()
        self._own_owner: Owner | None = None
        self._root: int | None = None
        self._root_assignment: Assignment | None = None
        self._numbered: dict[Owner, JobKey] = {}  # the jobs of Slurm's cgroups that are named by SLUID

    def update(self, sample: Sample) -> None:
        """Note jobtop's own place in the tree.

        Its ancestors and its cgroup are the operator's, and no job.
        """
        self._root = sample.attached.pid if sample.attached else None
        own_pid = None if sample.attached else sample.own_pid
        if own_pid != self._own_pid:
            self._own_pid, self._own_since = own_pid, sample.clock
        own = self._tree.processes.get(self._own_pid or 0)
        self._own_ancestry = {own.pid, *(p.pid for p in self._tree.ancestors(own))} if own else set()
        self._own_owner = owner_of((own and own.launch.owner_cgroup) or sample.own_cgroup)
        self._numbered = {owner: key for owner, key in self._numbered.items() if key in self._groups}

    def assignment(self, process: ProcessSample) -> Assignment:
        program = self._programs[process.pid]
        parent = self._reparenting.original_parent(process)
        if parent and parent.pid not in self._assignments:
            parent = None
        assignment = (
            self._outsider(process, program, parent)
            or self._scheduled(process, program, parent)
            or self._plain(process, program, parent)._replace(outsider=self._is_runner(program, parent))
        )
        if process.pid == self._root and not self._root_assignment:
            self._root_assignment = assignment
        return assignment

    def _outsider(
        self, process: ProcessSample, program: Program, parent: ProcessSample | None
    ) -> Assignment | None:
        """The assignment of a process that can lie in a job's cgroup without being part of that job."""
        if program.role == "shared":
            self._note_step(process, owner_of(process.launch.owner_cgroup))
            return Assignment(SYSTEM if is_system(process, program) else _tree_of(process), outsider=True)
        if _is_user_manager(process):
            return Assignment(SYSTEM)
        if process.pid == self._own_pid and program.role == "wrapper":
            return Assignment(_tree_of(process), outsider=True)
        if parent and (process.name == "jobtop-nvml" or self._is_own_helper(process, program, parent)):
            return self._assignments[parent.pid]
        return None

    def _is_own_helper(self, process: ProcessSample, program: Program, parent: ProcessSample) -> bool:
        """Whether it is a command that this jobtop started, or lies below one, as in a site's wrapper."""
        own = self._assignments.get(self._own_pid or 0)
        if not (own and own.outsider and self._assignments[parent.pid] == own):
            return False
        if parent.pid != self._own_pid or program.title in HELPERS:
            return True
        # Such as `--on-finding`. An older child comes from before an `exec jobtop`, and pid 1 adopts any.
        return process.session == process.pid and process.start_time >= self._own_since and parent.pid != 1

    def _is_runner(self, program: Program, parent: ProcessSample | None) -> bool:
        """Whether it is another `jobtop run` or its idle `cat`, which are no second job in their cgroup."""
        titles = program.title, parent and program.title == "cat" and self._programs[parent.pid].title
        return program.role == "wrapper" and "jobtop" in titles

    def _scheduled(
        self, process: ProcessSample, program: Program, parent: ProcessSample | None
    ) -> Assignment | None:
        """The batch job, task, pod, container or `jobtop run` that the process is in, if any."""
        owner = owner_of(process.launch.owner_cgroup)
        if owner and owner.kind in BATCH_KINDS:
            return Assignment(self._batch_job(process, parent, owner), proven=True)
        if parent and (job := stepped_job(parent)):
            return Assignment(JobKey(job, "slurm"), proven=True)
        if parent and self._assignments[parent.pid].proven:
            return self._assignments[parent.pid]
        if not owner or owner.kind == "service":
            owner = self._container(process)
        elif owner == self._own_owner:
            owner = None
        if program.role in SESSION_ROLES:
            return owner and Assignment(JobKey(*owner))
        kept = self._kept(process, parent)
        if kept and kept.proven:
            return kept
        key = owner and JobKey(*owner)
        if process.launch.tags:
            tagged = next(filter(None, (self._tagged(process, parent, kind) for kind in _TAGGED)), None)
            key = tagged or key or self._tagged(process, parent, "run")
        # One that cleared its environment, or whose environment cannot be read, stays with its parent.
        above = self._assignments[parent.pid] if parent else kept
        if above and above.key.kind in _SCHEDULED and (not key or key.kind not in _NAMED):
            return above if above.key.kind in _NAMED or not key else Assignment(key)
        return key and Assignment(key)

    def _container(self, process: ProcessSample) -> Owner | None:
        """The container of a process whose cgroup names none, as under ctr or under rootless Podman on v1."""
        if process.pid in self._own_ancestry or not (parent := self._tree.parent(process)):
            return None
        cgroups = process.launch.owner_cgroup, parent.launch.owner_cgroup
        if shim := shim_of(parent.name, parent.launch.command):
            owner = Owner(shim.job, "container", "")
            # Anyone can pass for a shim, so one user's never adds to another's container.
            group = self._groups.get(JobKey(*owner))
            first = self._tree.parent(self._tree.processes[next(iter(group.pids))]) if group else parent
            return owner if shim.holds(*cgroups) and parent.uid in (0, first and first.uid) else None
        above = self._assignments.get(parent.pid)
        is_inside = above and above.key.kind == "container" and cgroups[0] == cgroups[1]
        return Owner(above.key.id, "container", "") if above and is_inside else None

    def _batch_job(self, process: ProcessSample, parent: ProcessSample | None, owner: Owner) -> JobKey:
        """The job of a scheduler's cgroup. Where a SLUID names it, its slurmstepd or a tag has the number."""
        if not _has_sluid(owner):
            return JobKey(*owner)
        if parent:
            self._note_step(parent, owner)
        if owner not in self._numbered and (tagged := self._tagged(process, None, "slurm")):
            self._numbered[owner] = tagged
        return self._numbered.get(owner, JobKey(*owner))

    def _note_step(self, process: ProcessSample, owner: Owner | None) -> None:
        if owner and _has_sluid(owner) and (job := stepped_job(process)):
            self._numbered[owner] = JobKey(job, "slurm")

    def _tagged(self, process: ProcessSample, parent: ProcessSample | None, kind: JobKind) -> JobKey | None:
        if not (job := tagged_job(process, kind)):
            return None
        if parent and tagged_job(parent, kind) == job:
            # An inherited tag counts only if it did for the parent, so an old one in a tmux never does.
            above = self._assignments[parent.pid].key
            if above.id == job:
                return above
            if self._programs[parent.pid].role not in SESSION_ROLES - {"terminal"} and process.name != "srun":
                return None
        key = JobKey(job, kind, self._runner_start(process, job) if kind == "run" else "")
        group = self._groups.get(key)
        return key if not group or group.uid == process.uid else None

    def _runner_start(self, process: ProcessSample, job: str) -> float | str:
        """The start time of its `jobtop run`, or what was known of it before that ended."""
        pid = job.partition(":")[2]
        runner = self._tree.processes.get(int(pid)) if pid.isdecimal() else None
        if runner and runner.start_time <= process.start_time:
            return runner.start_time
        before = self._assignments.get(process.pid)
        return before.key.origin if before and before.key.id == job else ""

    def _kept(self, process: ProcessSample, parent: ProcessSample | None) -> Assignment | None:
        """The earlier assignment of a process that has lost its parent, which stays in its job."""
        assignment = None if parent else self._assignments.get(process.pid)
        if assignment and assignment.key.kind in BATCH_KINDS and not assignment.proven:
            return assignment if self._groups[assignment.key].uid == process.uid else None
        return assignment

    def _plain(self, process: ProcessSample, program: Program, parent: ProcessSample | None) -> Assignment:
        """The assignment of a process that no scheduler or container accounts for."""
        if (
            orphan_group := self._orphan_groups.of.get(process.pid)
        ) and process.pid in orphan_group.abandoned:
            name = f"orphans of {orphan_group.script}" if orphan_group.script else "orphans"
            return Assignment(
                JobKey(f"orphans:{orphan_group.first.pid}", "orphans", orphan_group.first.start_time, name)
            )
        if program.role in SESSION_ROLES:
            return Assignment(self._session_job(process, program, parent))
        above = self._assignments[parent.pid] if parent and not self._starts_trees(parent, process) else None
        if program.role in LAUNCHERS and not (above and (self._root or above.key.kind == "launch")):
            return Assignment(JobKey(f"{program.role}:{process.pid}", "launch", process.start_time))
        if cluster := self._ray_cluster(process, program, parent if above else None):
            return Assignment(cluster)
        kept = self._kept(process, parent) if process.pid in self._reparenting.parent_deaths else None
        if kept and not (orphan_group and kept.key.kind == "orphans"):
            return kept
        service = self._service(process, parent)
        if above and not service:
            return above
        if is_system(process, program) and not process.terminal and (not parent or self._is_init(parent)):
            return Assignment(SYSTEM)
        return Assignment(service or self._process_group_job(process, parent) or _tree_of(process))

    def _ray_cluster(
        self, process: ProcessSample, program: Program, parent: ProcessSample | None
    ) -> JobKey | None:
        """The job of a Ray daemon, unless the script, the service or the daemon that started it is there."""
        if self._root or not ray.is_daemon(process, program) or self._service(process, None):
            return None
        if parent and parent.pid != 1 and not self._programs[parent.pid].shell:
            return None
        siblings = self._tree.children(process.ppid)
        return ray.cluster_of(process, (p for p in siblings if ray.is_daemon(p, self._programs[p.pid])))

    def _session_job(self, process: ProcessSample, program: Program, parent: ProcessSample | None) -> JobKey:
        """The job of a shell, a terminal, a supervisor or an agent."""
        logs_in = parent and self._assignments[parent.pid].key == SYSTEM and program.title.startswith("sshd")
        if logs_in or is_system(process, program):
            return SYSTEM
        if parent and program.shell and self._programs[parent.pid].role == "terminal":
            return self._assignments[parent.pid].key
        return self._service(process, parent) or _tree_of(process)

    def _starts_trees(self, parent: ProcessSample, child: ProcessSample) -> bool:
        """Whether the child starts a job of its own, and does not join its parent's."""
        if self._programs[parent.pid].role in SESSION_ROLES:
            return True
        if parent.pid in self._own_ancestry and (child.pid not in self._own_ancestry or parent.pid == 1):
            return True
        return not self._root and self._runs_for_another(parent, child)

    def _runs_for_another(self, parent: ProcessSample, child: ProcessSample) -> bool:
        """Whether a daemon has started a job: one with a job's id or a person's uid that it lacks itself."""
        if self._programs[parent.pid].role != "work" or not (child.launch.command and parent.launch.command):
            return False
        is_daemon = self._assignments[parent.pid].key.kind in {"service", "system"}
        if batch_job(child) not in {None, batch_job(parent)}:
            return parent.launch.tags is not None
        as_person = parent.uid < FIRST_HUMAN_UID <= child.uid and child.uid != NOBODY
        own_session = child.session == child.pid
        # A server's workers change user too, but are forks of it.
        return as_person and not child.forked and (is_daemon or own_session)

    def _is_init(self, parent: ProcessSample) -> bool:
        return parent.pid == 1 or self._assignments[parent.pid].key == SYSTEM

    def _service(self, process: ProcessSample, parent: ProcessSample | None) -> JobKey | None:
        """The service's job, for the process at the top of a service's cgroup only."""
        owner = owner_of(process.launch.owner_cgroup)
        if not owner or owner.kind != "service" or owner == self._own_owner or self._root:
            return None
        if parent and owner_of(parent.launch.owner_cgroup) == owner:
            return None
        # What a job of the service has left behind lies at the top too.
        group = self._groups.get(JobKey(*owner))
        is_job = group and group.uid != process.uid and process.uid >= FIRST_HUMAN_UID
        return None if is_job or batch_job(process) else JobKey(*owner)

    def _process_group_job(self, process: ProcessSample, parent: ProcessSample | None) -> JobKey | None:
        """The job of the rest of its pipeline, or of the script that put it in the background."""
        if self._root_assignment and process.pid != self._root and not self._tree.parent(process):
            return self._root_assignment.key
        before = self._assignments.get(process.pid)
        if process.group == process.pid or (parent and parent.group == process.group):
            return None
        leader = self._tree.processes.get(process.group)
        if not leader or leader.pid not in self._assignments:
            return before.key if before and before.key.id == f"tree:{process.group}" else None
        if batch_job(leader) != batch_job(process):
            return None
        if leader.uid != process.uid or leader.pid == 1 or self._starts_trees(leader, process):
            return None
        key = self._assignments[leader.pid].key
        return key if key.kind in {"tree", "launch"} else None


def _is_user_manager(process: ProcessSample) -> bool:
    """Whether it is the systemd that a login starts, or the helper that holds its PAM session open."""
    cgroup = process.launch.owner_cgroup or ""
    return process.name in {"systemd", "(sd-pam)"} and cgroup.endswith(
        f"/user@{process.uid}.service/init.scope"
    )


def _has_sluid(owner: Owner) -> bool:
    return owner.id.startswith("slurm:s")


def _tree_of(process: ProcessSample) -> JobKey:
    return JobKey(f"tree:{process.pid}", "tree", process.start_time)
