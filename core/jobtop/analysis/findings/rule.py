"""The base class of every rule, and the data that a rule is given."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import ClassVar

from jobtop.analysis.jobs.grouping import Grouping
from jobtop.analysis.oom_kills import Kill
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import CgroupSample, Sample
from jobtop.snapshot import Finding, FindingKind, Gpu, Job, Limit, Process


@dataclass(frozen=True)
class RuleContext:
    """Everything that is known at one tick. It is valid only until the next."""

    sample: Sample
    change: Change
    tree: ProcessTree
    grouping: Grouping
    processes: Mapping[int, Process]
    jobs: Mapping[str, Job]
    cgroups: Mapping[str, CgroupSample]  # by path
    limits: tuple[Limit, ...]
    named_growth: Mapping[str, float]  # by limit: how fast its `growing` processes add to it
    gpus: tuple[Gpu, ...]
    oom_kills: list[Kill]
    watched: float  # seconds since the first sample
    counts: tuple[Limit, ...] = ()  # the limits on open files and tasks, which `limits` leaves out

    def jobs_on_gpus(self) -> dict[str, dict[str, bool]]:
        """Whether each job may be at work on each of its GPUs, by job id and GPU label.

        Only a reading of 0 proves that it is not.
        """
        jobs: dict[str, dict[str, bool]] = {}
        for gpu, reading in zip(self.gpus, self.sample.gpus.gpus, strict=True):
            for use in reading.processes or ():
                if use.role != "graphics" and (job := self.grouping.job_of.get(use.pid or 0)):
                    # An MPS client's work is put down to the server.
                    idle = gpu.utilization == 0 or (use.utilization == 0 and use.role == "compute")
                    works = jobs.setdefault(job, {})
                    works[gpu.label] = works.get(gpu.label, False) or not idle
        return jobs


class Rule:
    """Finds one kind of finding. It sees every tick, so it can keep state and follow only what changed."""

    kind: ClassVar[FindingKind]

    def __init__(self, config: FindingsConfig) -> None:
        self.config = config

    def check(self, context: RuleContext) -> Iterable[Finding]:
        """The findings that hold at this tick."""
        raise NotImplementedError

    def needs_stacks(self) -> Set[ProcessId]:
        """The processes whose stacks the next samples should have."""
        return frozenset()

    def lacks_history(self, context: RuleContext) -> bool:
        """Whether jobtop has not yet watched for long enough, so that having no finding proves nothing."""
        return False
