"""Finds the processes of a job that Slurm says has ended."""

from collections.abc import Iterator

from jobtop.analysis.findings.orphans.common import OrphanSet, roots_of
from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.env_tags import stepped_job, tag, tagged_job
from jobtop.analysis.jobs.group import JobKey
from jobtop.sample.process import ProcessSample

CLOCK_SLACK = 60  # between this node and the controller, plus the 30 s that Slurm gives a job to end


def ended_slurm_jobs(context: RuleContext) -> Iterator[OrphanSet]:
    for number, slurm_job in (context.sample.traces.slurm_jobs or {}).items():
        job = f"slurm:{number}"
        if not (slurm_job.ended and (group := context.grouping.group_of(JobKey(job, "slurm")))):
            continue
        starters = list(map(context.tree.processes.__getitem__, context.grouping.job_starters))
        if any(stepped_job(starter) == job for starter in starters):
            continue  # Slurm is still ending it, or has started it again
        # A tmux that was started in the job hands its tag to all that is typed in it, for ever.
        tag_in_terminal = any(
            context.grouping.programs[starter.pid].role == "terminal" and tagged_job(starter, "slurm") == job
            for starter in starters
        )
        roots = [
            root
            for root in roots_of(context, group.id)
            if context.grouping.assignments[root.pid].proven
            or (not tag_in_terminal and _started_in_job(context, root, slurm_job.end_time))
        ]
        shown = group.id.removeprefix("slurm:")
        evidence = f"Slurm says that job {shown} has ended, and no slurmstepd serves it here."
        yield OrphanSet(group.id, roots, (evidence,), outlived=group.id)


def _started_in_job(context: RuleContext, process: ProcessSample, end_time: float | None) -> bool:
    started = context.sample.time - (context.sample.clock - process.start_time)
    return bool(tag(process, "SLURMD_NODENAME")) and (end_time is None or started <= end_time + CLOCK_SLACK)
