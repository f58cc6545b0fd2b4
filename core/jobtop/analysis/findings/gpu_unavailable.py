"""Finds a driver or a GPU that does not answer."""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.snapshot import Finding


class GpuUnavailable(Rule):
    kind = "gpu-unavailable"

    def check(self, context: RuleContext) -> Iterator[Finding]:
        faults = {"The NVIDIA driver": context.sample.gpus.fault}
        if not context.sample.gpus.fault:
            faults = {gpu.label: gpu.fault for gpu in context.gpus}
        for subject, fault in faults.items():
            if fault:
                yield Finding(
                    self.kind,
                    (),
                    f"{subject} is unavailable: {fault}",
                    id=f"{self.kind}:{subject}",
                    evidence=(fault, "Its figures are unknown until it answers; jobtop keeps trying."),
                    remedy="Check nvidia-smi, and the kernel's log for Xid errors.",
                )

    def lacks_history(self, context: RuleContext) -> bool:
        return context.sample.gpus.pending
