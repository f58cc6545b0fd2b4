"""Writes each new finding to the job's log at once, since a job that hangs never reaches its summary."""

from collections.abc import Callable

from msgspec.structs import replace

from jobtop.automation.notify import Notifier
from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot


class FindingLog:
    def __init__(self, notifier: Notifier, say: Callable[[str], None]) -> None:
        self._notifier, self._say = notifier, say

    def add(self, _: Sample, snapshot: Snapshot) -> None:
        if snapshot.ending:  # the verdict follows, and what the job has left is about to be cleaned up
            causes = tuple(it for it in snapshot.findings if it.kind in {"oom-killed", "gpu-fault"})
            snapshot = replace(snapshot, findings=causes)
        for finding, _subjects in self._notifier.announce(snapshot):
            if finding.kind != "oom-killed":  # `Warnings` has a line for each kill, with its victim
                self._say(f"warning: {finding.summary}")
