"""Which jobs compute on which GPUs."""

from jobtop.analysis.findings.rule import RuleContext


def jobs_on_gpus(context: RuleContext) -> dict[str, dict[str, bool]]:
    """By job and GPU label, whether it may be at work there. Only a reading of 0 proves that it is not."""
    jobs: dict[str, dict[str, bool]] = {}
    for gpu, reading in zip(context.gpus, context.sample.gpus.gpus, strict=True):
        for use in reading.processes or ():
            if use.role != "graphics" and (job := context.grouping.job_of.get(use.pid or 0)):
                # An MPS client's work is put down to the server.
                idle = gpu.utilization == 0 or (use.utilization == 0 and use.role == "compute")
                works = jobs.setdefault(job, {})
                works[gpu.label] = works.get(gpu.label, False) or not idle
    return jobs
