"""Finds GPUs that go to waste: held and not used, given and not used, or full of a dead process's memory."""

from collections.abc import Iterator

from jobtop.analysis.findings.idle_gpu.given import Given
from jobtop.analysis.findings.idle_gpu.held import Held
from jobtop.analysis.findings.orphans.gpu import dead_memory
from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.config.findings import FindingsConfig
from jobtop.snapshot import Finding
from jobtop.units import format_duration, format_size


class IdleGpu(Rule):
    kind = "idle-gpu"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._held, self._given = Held(config), Given(config)
        self._dead_since: dict[str, float] = {}

    def check(self, context: RuleContext) -> Iterator[Finding]:
        if context.gpus or context.sample.gpus.fault:
            held = list(self._held.check(context))
            yield from held
            explained = {finding.job for finding in held}
            yield from (finding for finding in self._given.check(context) if finding.job not in explained)
            yield from self._dead(context)

    def lacks_history(self, context: RuleContext) -> bool:
        return bool(context.gpus) and context.watched < self.config.idle_gpu_after

    def _dead(self, context: RuleContext) -> Iterator[Finding]:
        """Memory with no owner. Where a fork is known to keep it, that is a finding about orphans."""
        sample = context.sample
        sizes = dead_memory(context) if sample.complete and not sample.traces.gpu_holders else {}
        idle = [gpu.label for gpu in context.gpus if gpu.label in sizes and gpu.utilization == 0]
        self._dead_since = {label: self._dead_since.get(label, sample.clock) for label in idle}
        for label, since in self._dead_since.items():
            if context.watched and sample.clock - since >= self.config.idle_gpu_after:
                held = f"{format_size(sizes[label])} for {format_duration(sample.clock - since)}"
                yield Finding(
                    self.kind,
                    (),
                    f"{label} has held {held} that belongs to no living process",
                    id=f"{self.kind}:{label}",
                    evidence=("A fork that has the device open can keep a dead process's memory.",),
                    remedy="As root, look for the holder with `jobtop` or `fuser -v /dev/nvidia*`.",
                    gpu_memory=sizes[label],
                )
