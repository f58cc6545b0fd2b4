"""Finds jobs that are alive and make no progress. Each job gets only its most specific finding."""

from collections.abc import Iterator, Set

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.findings.stuck.disk_waits import DiskWaits
from jobtop.analysis.findings.stuck.hangs import Hangs
from jobtop.analysis.findings.stuck.launchers import Launchers
from jobtop.analysis.findings.stuck.lock_waits import LockWaits
from jobtop.analysis.findings.stuck.spins import Spins
from jobtop.analysis.findings.stuck.stalls import Stalls
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Finding


class Stuck(Rule):
    kind = "stuck"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._hangs = Hangs(config, Stalls(config))
        # The most specific comes first.
        self._rules = (
            Launchers(config),
            DiskWaits(config),
            LockWaits(config),
            self._hangs,
            Spins(config, self._hangs.judged),
        )

    def needs_stacks(self) -> Set[ProcessId]:
        return self._hangs.wanted

    def check(self, context: RuleContext) -> Iterator[Finding]:
        explained: set[str | None] = set()
        for rule in self._rules:
            findings = [finding for finding in rule.check(context) if finding.job not in explained]
            explained.update(finding.job for finding in findings)
            yield from findings

    def lacks_history(self, context: RuleContext) -> bool:
        return context.watched < max(self.config.stall_after, self.config.disk_wait_after)
