"""What a finding's rule may look at."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from jobtop.analysis.jobs import Grouping
from jobtop.analysis.oom_kills import Kill
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.config.findings import FindingsConfig
from jobtop.sample import Sample
from jobtop.snapshot import Finding, FindingKind, Gpu, Job, Limit, Process


@dataclass(frozen=True)
class RuleContext:
    """One tick. It is valid only until the next."""

    sample: Sample
    change: Change
    tree: ProcessTree
    grouping: Grouping
    processes: Mapping[int, Process]
    jobs: Mapping[str, Job]
    limits: tuple[Limit, ...]
    driven: Mapping[str, float]  # by limit: how fast its `growing` processes add to it
    gpus: tuple[Gpu, ...]
    oom_kills: list[Kill]
    watched: float  # seconds since the first sample


class Rule:
    """Finds one kind of finding. It sees every tick, so it can keep state and follow only what changed."""

    kind: ClassVar[FindingKind]

    def __init__(self, config: FindingsConfig) -> None:
        self.config = config

    def check(self, context: RuleContext) -> Iterable[Finding]:
        raise NotImplementedError

    def lacks_history(self, context: RuleContext) -> bool:
        """Whether it could not yet have seen all that it looks for."""
        return False
