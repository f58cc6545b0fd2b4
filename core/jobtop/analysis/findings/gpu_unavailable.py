"""A driver or a GPU that does not answer."""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, Scene
from jobtop.snapshot import Finding


class GpuUnavailable(Rule):
    kind = "gpu-unavailable"

    def check(self, scene: Scene) -> Iterator[Finding]:
        faults = {"The NVIDIA driver": scene.sample.gpus.fault}
        if not scene.sample.gpus.fault:
            faults = {gpu.label: gpu.fault for gpu in scene.gpus}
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

    def lacks_history(self, scene: Scene) -> bool:
        return scene.sample.gpus.pending
