"""Decides when the evidence on possible orphans is read again, so that it costs little."""

import functools
import time
from collections.abc import Collection

from jobtop.background import Background
from jobtop.sample.process import ProcessId
from jobtop.sample.waits import OrphanEvidence
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.orphan_evidence import read_evidence

READ_SECONDS = 10
MIN_GAP_SECONDS = 2  # between reads, when a new process is asked about
BLOCKED_SECONDS = 60  # between reads, when none of them has run lately: to find a pipe's holders is slow
CPU_SHARE = 0.001  # of one CPU, for reading the same processes again
WAIT_SECONDS, POLL_SECONDS = 5, 0.005


class EvidenceReader:
    """Keeps the evidence on some processes fresh, off the tick."""

    def __init__(self) -> None:
        self._procfs = Procfs()
        self._reads: Background[None, tuple[OrphanEvidence, ...]] = Background()
        self._evidence: tuple[OrphanEvidence, ...] = ()
        self._asked: set[ProcessId] = set()
        self._reading = False
        self._last_read = -float("inf")
        self._cpu_seconds = 0.0  # that the last read took

    def read(self, processes: Collection[ProcessId], wait: bool) -> tuple[OrphanEvidence, ...]:
        if not processes:
            self._evidence, self._asked = (), set()
            return ()
        deadline = time.monotonic() + WAIT_SECONDS * wait
        self._collect(deadline)
        gap = self._gap() if self._asked.issuperset(processes) else MIN_GAP_SECONDS
        if not self._reading and (wait or time.monotonic() - self._last_read >= gap):
            self._asked, self._reading, self._last_read = set(processes), True, time.monotonic()
            self._reads.submit(None, functools.partial(self._timed_read, self._asked))
            self._collect(deadline)
        return self._evidence

    def close(self) -> None:
        self._reads.close()

    def _timed_read(self, processes: Collection[ProcessId]) -> tuple[OrphanEvidence, ...]:
        started = time.thread_time()
        evidence = read_evidence(self._procfs, processes)
        self._cpu_seconds = time.thread_time() - started
        return evidence

    def _gap(self) -> float:
        lately = self._procfs.clock() - BLOCKED_SECONDS
        at_rest = all(evidence.last_ran and evidence.last_ran < lately for evidence in self._evidence)
        return max(BLOCKED_SECONDS if at_rest else READ_SECONDS, self._cpu_seconds / CPU_SHARE)

    def _collect(self, deadline: float) -> None:
        while self._reading:
            if answers := self._reads.results():
                self._evidence, self._reading = answers[None], False
            elif time.monotonic() >= deadline:
                return
            else:
                time.sleep(POLL_SECONDS)
