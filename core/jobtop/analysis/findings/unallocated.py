"""Finds what users run on a Slurm compute node outside any allocation."""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.jobs.assignment import NOBODY
from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.analysis.jobs.env_tags import tag
from jobtop.analysis.jobs.programs import FIRST_HUMAN_UID
from jobtop.analysis.jobs.totals import format_held
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Finding, Job, held_by
from jobtop.units import GIB, format_duration, format_size

# Past any of these, even the system's own tools take what Slurm has promised to a job.
HEAVY_CPUS, HEAVY_CPU_SECONDS, HEAVY_MEMORY = 0.5, 10, GIB
_KINDS = frozenset({"tree", "launch", "run", "clearml", "service"})
_SYSTEM_FOLDERS = ("/usr/", "/bin/", "/sbin/", "/lib/", "/snap/")
_SLURM_CLIENTS = frozenset({"srun", "salloc", "sbatch", "sattach"})


class Unallocated(Rule):
    kind = "unallocated"

    def check(self, context: RuleContext) -> Iterator[Finding]:
        if not context.sample.traces.compute_node:
            return
        for job in context.jobs.values():
            if job.kind not in _KINDS or context.grouping.groups[job.id].uid < FIRST_HUMAN_UID:
                continue
            members = [p for p in map(context.tree.processes.__getitem__, job.pids) if p.state != "zombie"]
            # A light script that only submits work, or waits for it, is how Slurm is meant to be used.
            submits = any(process.name in _SLURM_CLIENTS for process in members)
            programs = [
                process
                for process in members
                if context.sample.clock - process.start_time >= self.config.unallocated_after
                and _is_outside(context, process)
                and (_is_heavy(context, process) or (not submits and _is_users_program(context, process)))
            ]
            if programs and not _may_be_in_job(context, programs[0]):
                yield self._finding(context, job, members, min(programs, key=lambda p: p.start_time))

    def _finding(
        self, context: RuleContext, job: Job, members: list[ProcessSample], first: ProcessSample
    ) -> Finding:
        gpus = f", and {format_size(job.gpu_memory)} of GPU memory" if job.gpu_memory else ""
        age = format_duration(context.sample.clock - first.start_time)
        return Finding(
            self.kind,
            tuple(process.pid for process in members),
            f"{job.name} of {job.user} runs outside any Slurm allocation and holds {format_held(job)}{gpus}",
            id=f"{self.kind}:{job.id}",
            evidence=(
                "Slurm runs jobs on this node, and may give them what this uses.",
                f"pid {first.pid} has run for {age}. It is in no job's cgroup, and below no slurmstepd.",
            ),
            remedy=f"Ask {job.user} to submit it. To end it: `jobtop kill --job {job.id}`.",
            job=job.id,
            memory=held_by(job),
            gpu_memory=job.gpu_memory or None,
        )


def _is_outside(context: RuleContext, process: ProcessSample) -> bool:
    """Whether it is a person's, and is known not to come from Slurm, a system service or a container."""
    if process.uid < FIRST_HUMAN_UID or process.uid == NOBODY or process.pid in context.grouping.outsiders:
        return False
    cgroup = process.launch.owner_cgroup or ""
    if (owner := owner_of(cgroup)) and not (owner.kind == "service" and "/user.slice/" in cgroup):
        return False
    if "/slurmd.service" in cgroup or tag(process, "SLURM_JOB_ID"):
        return False
    return process.launch.tags is not None or "/user.slice/" in cgroup


def _is_heavy(context: RuleContext, process: ProcessSample) -> bool:
    age = context.sample.clock - process.start_time
    use = context.processes[process.pid]
    return (
        process.cpu_seconds >= max(HEAVY_CPU_SECONDS, HEAVY_CPUS * age)
        or process.held >= HEAVY_MEMORY
        or use.gpu_role in {"compute", "mps"}
    )


def _is_users_program(context: RuleContext, process: ProcessSample) -> bool:
    """Whether it is a user's own script or binary, and no shell, editor, agent or monitor."""
    program, executable = context.grouping.programs[process.pid], process.launch.executable
    if program.role not in {"work", "worker"} or program.daemon:
        return False
    if program.collects or program.shell:
        return program.own_script
    return bool(executable and not executable.startswith(_SYSTEM_FOLDERS))


def _may_be_in_job(context: RuleContext, process: ProcessSample) -> bool:
    """Whether its user has a job here that no cgroup holds, to which Slurm can add a login unseen."""
    for group in context.grouping.groups.values():
        if group.kind == "slurm" and group.uid in {0, process.uid}:
            owner = owner_of(context.tree.processes[next(iter(group.pids))].launch.owner_cgroup)
            if not owner or owner.kind != "slurm":
                return True
    return False
