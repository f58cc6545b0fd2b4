"""The feed of this machine: sources, then analysis, once a tick."""

import threading
import time
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.actions.gate import Gate
from jobtop.analysis.analyser import Analyser
from jobtop.analysis.history import Histories
from jobtop.background import within
from jobtop.config import Config
from jobtop.errors import BadInputError
from jobtop.recording import paths
from jobtop.sample import CgroupSample, MetadataFile, ProcessId, Sample
from jobtop.snapshot import Details, Snapshot
from jobtop.sources.attached.early_exit import with_opening
from jobtop.sources.linux.users import find_user
from jobtop.sources.probes.orphan_evidence import EvidenceReader
from jobtop.sources.sampler import Sampler

if TYPE_CHECKING:
    from jobtop.recording.backfill import Backfill

CPU_SECONDS = 0.5  # CPU time moves in steps of 10 ms, so this gives CPU% to within 2 points
LOOK_BACK_SECONDS = 5  # a home or a recording may lie on a mount that hangs


class Scope(Struct, frozen=True):
    """How much of the machine a feed takes in."""

    attach: ProcessId | None = None
    limit: int | None = None  # for the attached tree
    user: str | None = None
    adopted: bool = False  # jobtop is a subreaper, and its other children belong to the attached tree
    cgroup_before: CgroupSample | None = None  # jobtop's own, as it was before jobtop started that tree


class LiveFeed:
    def __init__(
        self,
        config: Config,
        scope: Scope | None = None,
        listener: Callable[[Sample, Snapshot], None] | None = None,
    ) -> None:
        """`listener` is given every tick. A feed without one starts from a running recorder's history."""
        self.config, self.scope = config, (scope := scope or Scope())
        if scope.limit is not None and scope.attach is None:
            raise BadInputError("--limit is a limit for an attached tree; add --attach PID")
        self.histories = Histories()
        self._analyser = Analyser(config, scope.limit, None if scope.user is None else find_user(scope.user))
        self.sampler = Sampler(config, scope.attach, adopted=scope.adopted)
        self._evidence = EvidenceReader()
        self._gate = Gate(config)
        self.listener = listener
        self._backfill: Backfill | None = None
        self._latest: Snapshot | None = None
        self._ticking = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> "LiveFeed":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def tick(self, wait: bool = False) -> Snapshot:
        """Sample now. With `wait`, wait for the slow sources too."""
        try:
            with self._ticking:
                if self._closed.is_set() and self._latest:
                    return self._latest
                evidence = self._evidence.read(self._analyser.suspects, wait)
                sample = self.sampler.sample(wait)
                sample = replace(sample, traces=replace(sample.traces, orphan_evidence=evidence))
                if not self._latest:
                    sample = self._look_back(sample)
                if self._backfill:
                    sample = self._backfill.join(sample)
                self._latest = snapshot = self._take(sample)
                return snapshot
        finally:
            if self._closed.is_set():
                self.close()

    def settled(self, seconds: float | None = None) -> Snapshot:
        """Sample for this long; by default just long enough for CPU% and the slow sources."""
        deadline = time.monotonic() + (CPU_SECONDS if seconds is None else seconds)
        self.tick()
        while (left := deadline - time.monotonic()) > self.config.interval + CPU_SECONDS / 2:
            time.sleep(self.config.interval)
            self.tick()
        time.sleep(max(left, CPU_SECONDS / 2 if seconds is None else 0))
        suspects, snapshot = self._analyser.suspects, self.tick(wait=True)
        # A slow source may only now have shown who else could be an orphan.
        return snapshot if suspects >= self._analyser.suspects else self.tick(wait=True)

    def warm_up(self) -> None:
        """Make the next snapshot one with GPUs and CPU%."""
        self.tick(wait=True)
        time.sleep(min(self.config.interval, CPU_SECONDS))

    def snapshots(self) -> Iterator[Snapshot]:
        due = time.monotonic()
        while not self._closed.is_set():
            yield self.tick()
            # After a stall, go on from now: a burst of ticks would make CPU% meaningless.
            due = max(due + self.config.interval, time.monotonic() + self.config.interval / 2)
            self._closed.wait(due - time.monotonic())

    def details(self, process: ProcessId) -> Details:
        from jobtop.sources.process.details import read_details

        details = read_details(process)
        with self._ticking:
            limits, snapshot = self._analyser.limits_over(process.pid), self._latest
        if not snapshot:
            return details
        unknown = details.unknown | self._unknown_figures(snapshot, process)
        return replace(details, limits=limits, unknown=unknown)

    def plan(self, request: Request[PlanT]) -> PlanT:
        return self._gate.plan(request)

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT:
        return self._gate.apply(plan)

    def watch_metadata(self, folder: str) -> None:
        self.sampler.watcher().add(folder)

    def metadata_log(self, path: str) -> tuple[str, ...]:
        return self.sampler.watcher().log(path)

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> dict[str, tuple[MetadataFile, ...]]:
        return self.sampler.watcher().near(processes)

    def close(self) -> None:
        """Never waits: if a tick is under way, that tick closes the sources."""
        self._closed.set()
        if self._ticking.acquire(blocking=False):
            try:
                self.sampler.close()
                self._evidence.close()
            finally:
                self._ticking.release()

    def _take(self, sample: Sample) -> Snapshot:
        snapshot = self._analyser.analyse(sample)
        self.histories.add(snapshot)
        if self.listener:
            self.listener(sample, snapshot)
        return snapshot

    def _look_back(self, first: Sample) -> Sample:
        """Take in what is known of the time before the first sample, and return that sample."""
        if self.scope.cgroup_before:
            *earlier, first = with_opening(first, self.scope.cgroup_before)
            for sample in earlier:
                self._take(sample)
        if not self.listener and (links := within(LOOK_BACK_SECONDS, paths.announced)):
            from jobtop.recording import backfill, origin
            from jobtop.recording.catch_up import catch_up

            here = origin.here(self.config.interval, self.scope.attach, self.scope.limit)
            self._backfill = within(LOOK_BACK_SECONDS, lambda: backfill.find(map(str, links), first, here))
            catch_up(self._backfill.history if self._backfill else (), self._analyser, self.histories)
        return first

    def _unknown_figures(self, snapshot: Snapshot, process: ProcessId) -> dict[str, str]:
        shown = next((p for p in snapshot.processes if p.id == process), None)
        reasons = {}
        if shown and shown.pss is None:
            unread = "it has not been read yet, or only its owner and root may read it"
            reasons["pss"] = unread if self.config.pss else "the config turns PSS off"
        if shown and shown.gpu_memory is None:
            reasons["gpu_memory"] = "the driver does not say, or names processes that jobtop cannot identify"
        return reasons
