"""Finds processes that stay in one uninterruptible wait."""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Finding
from jobtop.text import counted
from jobtop.units import format_duration


class DiskWaits(Rule):
    kind = "stuck"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._since: dict[int, float] = {}

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now = context.sample.clock
        for pid in context.change.ended:
            self._since.pop(pid, None)
        for process in context.sample.changed:
            if process.state != "disk-wait":
                self._since.pop(process.pid, None)
            elif process.pid not in self._since or _has_moved(context.change.before[process.pid], process):
                self._since[process.pid] = now  # one that reads a slow disk is in D at every sample
        by_job: dict[str, list[int]] = {}
        for pid, since in self._since.items():
            if context.watched and now - since >= self.config.disk_wait_after:
                by_job.setdefault(context.grouping.job_of[pid], []).append(pid)
        for job, pids in by_job.items():
            yield self._finding(context, job, pids)

    def _finding(self, context: RuleContext, job: str, pids: list[int]) -> Finding:
        first = min(pids, key=self._since.__getitem__)
        others = f" and {counted(len(pids) - 1, 'other')} have" if len(pids) > 1 else " has"
        waited = format_duration(context.sample.clock - self._since[first])
        return Finding(
            self.kind,
            tuple(pids),
            f"{context.grouping.programs[first].title} {first}{others} been in disk wait (D) for {waited}",
            id=f"{self.kind}:disk-wait:{job}",
            evidence=("It was in state D at every sample, and used no CPU in between.",),
            remedy="The details show what it waits on, often a network file system or a driver. "
            "A signal may not act until the wait ends.",
            job=job,
            memory=sum(context.tree.processes[pid].held for pid in pids),
        )


def _has_moved(before: ProcessSample | None, now: ProcessSample) -> bool:
    return not before or (before.cpu_seconds, before.faults, before.read_bytes, before.written_bytes) != (
        now.cpu_seconds,
        now.faults,
        now.read_bytes,
        now.written_bytes,
    )
