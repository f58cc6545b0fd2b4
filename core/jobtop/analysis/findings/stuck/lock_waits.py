"""Finds jobs that wait for a file lock whose holder is stopped, and so will not release it."""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.waits import LockWait
from jobtop.snapshot import Finding, Job, held_by
from jobtop.units import format_duration

STOPPED_SECONDS = 20  # longer than it takes to type `bg` after Ctrl-Z
FIRST_READ_SECONDS = 5  # a wait that is seen this soon began before jobtop did
MAX_LISTED = 5

_HOW = {
    "blocks": "is blocked on that lock",
    "reopens": "opens the lock file again and again, as one does that polls for the lock",
    "keeps-open": "has the lock file open and keeps waking, so it may be polling for the lock",
}


class LockWaits(Rule):
    kind = "stuck"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._since: dict[tuple[ProcessId, ProcessId], float] = {}  # by the waiter and the holder

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now, before, self._since = context.sample.clock, self._since, {}
        by_job: dict[str, list[LockWait]] = {}
        for wait in context.sample.traces.lock_waits or ():
            waiter, holder = _current(context, wait.process), _current(context, wait.holder)
            if not (waiter and holder) or holder.state != "stopped" or waiter.state in {"stopped", "zombie"}:
                continue
            # The age of the younger process stands in for a wait whose start was not seen.
            youngest = max(waiter.start_time, holder.start_time)
            key = wait.process, wait.holder
            self._since[key] = before.get(key, youngest if context.watched < FIRST_READ_SECONDS else now)
            if now - self._since[key] >= min(STOPPED_SECONDS, self.config.stall_after):
                by_job.setdefault(context.grouping.job_of[waiter.pid], []).append(wait)
        for job in sorted(by_job.keys() & context.jobs.keys()):
            yield self._finding(context, context.jobs[job], by_job[job])

    def _finding(self, context: RuleContext, job: Job, waits: list[LockWait]) -> Finding:
        waits.sort(key=lambda wait: (wait.how == "keeps-open", wait.process))
        first, suspected = waits[0], waits[0].how == "keeps-open"
        same = [wait for wait in waits if (wait.holder, wait.path) == (first.holder, first.path)]
        holder = _named(context, first.holder)
        seen = min(context.sample.clock - self._since[first.process, first.holder], context.watched)
        evidence = [
            f"{holder} holds {first.path}, and is stopped by Ctrl-Z, a signal or a debugger.",
            *(f"{_named(context, wait.process)} {_HOW[wait.how]}." for wait in same[:MAX_LISTED]),
            *[f"jobtop has seen it wait for {format_duration(seen)}."] * (seen >= FIRST_READ_SECONDS),
        ]
        return Finding(
            self.kind,
            tuple(wait.process.pid for wait in same),
            f"{job.name} waits for a lock whose holder, {holder}, is stopped" + " (suspected)" * suspected,
            id=f"{self.kind}:lock:{job.id}",
            evidence=tuple(evidence),
            remedy=f"Resume the holder with `fg` or `kill -CONT {first.holder.pid}`, or end it."
            " Do not delete the lock file.",
            job=job.id,
            memory=held_by(job),
            gpu_memory=job.gpu_memory or None,
            suspected=suspected,
        )


def _current(context: RuleContext, id: ProcessId) -> ProcessSample | None:
    process = context.tree.processes.get(id.pid)
    return process if process and process.id == id else None


def _named(context: RuleContext, process: ProcessId) -> str:
    return f"{context.grouping.programs[process.pid].title} {process.pid}"
