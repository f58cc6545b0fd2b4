"""Judges one possible orphan by what it does itself: whether it computes, writes, serves or sleeps."""

from msgspec.structs import replace

from jobtop.analysis.jobs.lost_ties import Loss
from jobtop.analysis.jobs.orphan_peers import talks_to_others
from jobtop.analysis.jobs.orphan_reasons import ASLEEP, IDLE, UNDECIDED, UNREAD, WORKING, WRITES, Verdict
from jobtop.analysis.jobs.recent_work import BUSY_SHARE, RecentWork
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample
from jobtop.sample.waits import OrphanEvidence

WOKEN_SECONDS = 2  # a process that slept this long before it last ran has done more than start up
SOON_SECONDS = 90  # a sleep that ends within this is worth waiting for
START_UP_CPU_SECONDS = 1
START_UP_BYTES = 1 << 20  # a runtime writes temporary files as it starts
QUIET_SECONDS = 600  # after these, output that went on for long counts as ended


class OwnActivity:
    """Reads the signs of work in a process and its evidence, at the time of the latest sample."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self.clock = 0.0
        self.recent = RecentWork()
        self._on_gpu: set[int | None] = set()

    def update(self, sample: Sample) -> None:
        self.clock = sample.clock
        self._on_gpu = {use.pid for gpu in sample.gpus.gpus for use in gpu.processes or ()}

    def verdict(self, process: ProcessSample, evidence: OrphanEvidence | None, owned: bool) -> Verdict:
        """The verdict from what the process itself does.

        What is `owned` was never meant to outlive its parent.
        """
        busy = process.cpu_seconds > max(START_UP_CPU_SECONDS, BUSY_SHARE * (self.clock - process.start_time))
        if not evidence or not evidence.threads:
            return WORKING if busy or process.state == "running" else UNREAD
        if evidence.threads == {"stopped"}:
            worked = busy or evidence.writes_files or evidence.listens
            return IDLE if worked or evidence.awaits_signal else ASLEEP
        if evidence.writes_files or evidence.writing:
            return WORKING
        if evidence.listens or evidence.peers or "running" in evidence.threads:
            return WRITES if owned and process.pid in self._on_gpu else WORKING
        return self.asleep(evidence, owned, busy)

    def asleep(self, evidence: OrphanEvidence, owned: bool, busy: bool) -> Verdict:
        if evidence.last_ran is None or evidence.slept is None or evidence.slept >= WOKEN_SECONDS:
            return IDLE if owned and not (busy or evidence.wrote) else WORKING
        if evidence.connected or (evidence.wakes is None and "other" in evidence.threads):
            return IDLE if owned else WORKING
        if not self.is_at_rest(evidence):
            return UNDECIDED
        return ASLEEP if owned and not evidence.awaits_signal else IDLE

    def works(self, process: ProcessSample, evidence: OrphanEvidence, loss: Loss, group: set[int]) -> bool:
        """Whether it writes, serves, or computes something that may still reach anybody."""
        if evidence.writing or talks_to_others(evidence, group):
            return True
        if loss.shared:
            writes = evidence.writes_files and self._still_writes(process, evidence)
            evidence = replace(evidence, writes_files=writes, listens=evidence.listens and not loss.caller)
        if self.computes(process, evidence):
            return evidence.writes_files or evidence.listens or not loss.channel
        if evidence.writes_files and (self.recent.has_written(process) or self._logs(process, evidence)):
            return True
        if evidence.listens and loss.owner:
            return False  # it was started to serve that process, and nobody else has called
        if self.may_accept(process, evidence):
            return True
        at_rest = self.is_at_rest(evidence)
        woken = evidence.slept is None or evidence.slept >= WOKEN_SECONDS or evidence.threads == {"child"}
        if loss.channel:  # a runtime's own threads wake now and then, and a JVM writes a file as it starts
            return evidence.writes_files and woken and not at_rest
        return evidence.writes_files and (woken or not at_rest)

    def only_waits(self, process: ProcessSample, evidence: OrphanEvidence) -> bool:
        """Whether a process whose wakers are known does nothing but wait for them."""
        if evidence.writing:
            return False
        if not (evidence.semaphores and "other" in evidence.threads):
            return self.is_at_rest(evidence)
        # It polls a queue, and could work at each timeout. Only a file that is open shows when it changed.
        writes = evidence.writes_files and (not evidence.last_output or self._still_writes(process, evidence))
        return not (writes or evidence.connected or self.computes(process, evidence))

    def may_accept(self, process: ProcessSample, evidence: OrphanEvidence) -> bool:
        """Whether it may serve on a socket. A child inherits sockets, and serves nobody while it sleeps."""
        asleep = process.threads == 1 and evidence.wakes is not None and self.is_at_rest(evidence)
        return evidence.listens and not asleep

    def computes(self, process: ProcessSample, evidence: OrphanEvidence) -> bool:
        """Whether it has used CPU lately, or is running and has used much in its life."""
        if self.recent.has_computed(process, self.clock):
            return True
        age = self.clock - process.start_time
        return "running" in evidence.threads and process.cpu_seconds > BUSY_SHARE * age

    def is_at_rest(self, evidence: OrphanEvidence) -> bool:
        """Whether it has not run for the timeout, and is not about to wake."""
        if self._timeout is None or evidence.last_ran is None or "running" in evidence.threads:
            return False
        soon = evidence.wakes is not None and evidence.wakes - self.clock < SOON_SECONDS
        return not soon and self.clock - evidence.last_ran >= self._timeout

    def _logs(self, process: ProcessSample, evidence: OrphanEvidence) -> bool:
        """Whether its open output has changed within the timeout, and later than its start-up."""
        if self._timeout is None or evidence.last_output is None:
            return False
        return evidence.last_output > max(self.clock - self._timeout, process.start_time + WOKEN_SECONDS)

    def _still_writes(self, process: ProcessSample, evidence: OrphanEvidence) -> bool:
        """Whether it has written more than a runtime does as it starts, or its output has changed lately."""
        if self._timeout is None or evidence.stored > START_UP_BYTES or self.recent.has_written(process):
            return True
        if evidence.last_output is None:
            return False
        pause = max(self._timeout, min(evidence.last_output - process.start_time, QUIET_SECONDS))
        return self.clock - evidence.last_output < pause
