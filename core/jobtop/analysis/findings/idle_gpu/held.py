"""Finds a job that has held a GPU's memory for a long time without using it.

A job that works on any GPU is left alone: ranks often open a context on each other's.
"""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.config.findings import FindingsConfig
from jobtop.snapshot import Finding, Job, held_by
from jobtop.units import format_duration, format_size

WORKING_PERCENT = 10  # of a CPU


class Held(Rule):
    kind = "idle-gpu"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._since: dict[str, float] = {}
        self._held: dict[str, int | None] = {}

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now, uses = context.sample.clock, context.jobs_on_gpus()
        # A stopped process can leave a kernel spinning, or share its GPU with one that works.
        awake = {p.job for p in map(context.processes.__getitem__, _pids(context)) if p.state != "stopped"}
        held = {
            job: context.jobs[job].gpu_memory
            for job in uses
            if job not in awake or not any(uses[job].values())
        }
        # Short bursts of work can fall between samples, but memory that comes or goes gives them away.
        self._since = {job: self._since[job] if self._held.get(job, -1) == held[job] else now for job in held}
        self._held = held
        for job, since in self._since.items():
            if context.watched and now - since >= self.config.idle_gpu_after:
                yield from self._finding(context, context.jobs[job], list(uses[job]), now - since)

    def _finding(
        self, context: RuleContext, job: Job, labels: list[str], seconds: float
    ) -> Iterator[Finding]:
        listed = {pid for gpu in context.gpus if gpu.label in labels for pid in gpu.pids}
        holders = [
            process
            for process in map(context.processes.__getitem__, sorted(listed))
            if process.job == job.id
            and process.gpu_role != "graphics"
            and process.pid not in context.grouping.outsiders
        ]
        if not holders or job.kind in {"system", "orphans"}:
            return
        size = sum(process.gpu_memory or 0 for process in holders)
        held = f"{format_size(size) if size else 'memory'} of {', '.join(labels)}"
        is_stopped = all(process.state == "stopped" for process in holders)
        evidence = (
            [] if is_stopped else [f"At every sample in that time, the driver put {job.id}'s use at 0%."]
        )
        if stopped := next((process for process in holders if process.state == "stopped"), None):
            evidence.append(f"{stopped.name} {stopped.pid} is stopped, as by Ctrl-Z, which frees nothing.")
        if (cpu := sum(context.processes[pid].cpu_percent or 0 for pid in job.pids)) >= WORKING_PERCENT:
            evidence.append(f"It uses {cpu:.0f}% of a CPU, so it may be at a step that needs no GPU.")
        who = f"{job.name} is stopped, and" if is_stopped else job.name
        yield Finding(
            self.kind,
            tuple(process.pid for process in holders),
            f"{who} has held {held} for {format_duration(seconds)} without using it",
            id=f"{self.kind}:{job.id}",
            evidence=tuple(evidence),
            remedy=f"Ask {job.user} whether it still needs the GPU.",
            job=job.id,
            memory=held_by(job),
            gpu_memory=size or None,
        )


def _pids(context: RuleContext) -> set[int]:
    return {pid for gpu in context.gpus for pid in gpu.pids}
