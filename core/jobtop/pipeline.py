"""The work of one tick on this machine: read the sources, then analyse the sample."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobtop.analysis.analyser import Analyser
from jobtop.analysis.history import Histories
from jobtop.automation.gc_checks import GcChecks
from jobtop.background import within
from jobtop.config import Config
from jobtop.recording import paths
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import CgroupSample, Sample
from jobtop.snapshot import Snapshot
from jobtop.sources.attached.early_exit import with_opening
from jobtop.sources.linux.users import find_user
from jobtop.sources.probes.evidence_reader import EvidenceReader
from jobtop.sources.probes.stack_reader import StackReader
from jobtop.sources.sampler import Sampler

if TYPE_CHECKING:
    from jobtop.metadata.watcher import Watcher
    from jobtop.on_request import Details
    from jobtop.recording.backfill import Backfill

BACKFILL_SECONDS = 5  # a home or a recording may lie on a mount that hangs
WAIT_METADATA_SECONDS = 30


class Pipeline:
    """The sources, the metadata watcher and the analyser of a live feed, whose `Scope` it is given."""

    def __init__(
        self,
        config: Config,
        histories: Histories,
        *,
        backfill: bool,
        attach: ProcessId | None,
        limit: int | None,
        user: str | None,
        adopted: bool,
        cgroup_before: CgroupSample | None,
    ) -> None:
        self._config, self._histories = config, histories
        self._attach, self._limit, self._cgroup_before = attach, limit, cgroup_before
        self._analyser = Analyser(config, limit, None if user is None else find_user(user))
        self.sampler = Sampler(config, attach, adopted=adopted)
        self._evidence = EvidenceReader()
        self._stacks = StackReader(config.findings.stall_after)
        self._gc_checks = GcChecks(config)
        self._wants_backfill, self._is_first = backfill, True
        self._backfill: Backfill | None = None
        self._watcher: Watcher | None = None
        if config.metadata.paths:
            self.watcher()

    @property
    def suspects(self) -> set[ProcessId]:
        """The processes that may be orphans or may hang, on which the next tick gathers evidence."""
        return self._analyser.suspects | self._analyser.needs_stacks

    def watcher(self) -> "Watcher":
        """The metadata watcher. It is made on first use, since most people watch no metadata files."""
        if self._watcher is None:
            from jobtop.metadata.watcher import Watcher

            self._watcher = Watcher(self._config)
        return self._watcher

    def advance(self, wait: bool) -> Iterator[tuple[Sample, Snapshot]]:
        """Yield a new sample with its snapshot. The first may follow one for the start of a job that died."""
        evidence = self._evidence.read(self._analyser.suspects, wait)
        metadata = self._watcher.files(WAIT_METADATA_SECONDS if wait else 0) if self._watcher else ()
        sample = self.sampler.sample(wait, metadata)
        stacks = self._stacks.read(self._analyser.needs_stacks, wait)
        checks = self._gc_checks.read(wait)
        traces = replace(sample.traces, stacks=stacks, orphan_evidence=evidence, gc_checks=checks)
        sample = replace(sample, traces=traces)
        if self._is_first:
            self._is_first = False
            if self._cgroup_before:
                *earlier, sample = with_opening(sample, self._cgroup_before)
                yield from map(self._analyse, earlier)
            if self._wants_backfill:
                self._load_backfill(sample)
        yield self._analyse(self._backfill.join(sample) if self._backfill else sample)

    def annotate(self, details: "Details", process: ProcessId, latest: Snapshot) -> "Details":
        """Add the limits over a process to its details, and the reason for each figure that is unknown."""
        shown = next((p for p in latest.processes if p.id == process), None)
        self._gc_checks.ask([process])
        unknown = dict(details.unknown)
        if shown and shown.pss is None:
            unread = "it has not been read yet, or only its owner and root may read it"
            unknown["pss"] = unread if self._config.pss else "the config turns PSS off"
        if shown and shown.gpu_memory is None:
            unknown["gpu_memory"] = "the driver does not say, or names processes that jobtop cannot identify"
        return replace(details, limits=self._analyser.limits_over(process.pid), unknown=unknown)

    def close(self) -> None:
        self.sampler.close()
        if self._watcher:
            self._watcher.close()
        self._evidence.close()
        self._gc_checks.close()

    def _analyse(self, sample: Sample) -> tuple[Sample, Snapshot]:
        snapshot = self._analyser.analyse(sample)
        self._histories.add(snapshot)
        self._gc_checks.follow(snapshot)
        return sample, snapshot

    def _load_backfill(self, first: Sample) -> None:
        if not (links := within(BACKFILL_SECONDS, paths.announced)):
            return
        from jobtop.recording import backfill

        here = paths.local_origin(self._config.interval, self._attach, self._limit)
        self._backfill = within(BACKFILL_SECONDS, lambda: backfill.find(map(str, links), first, here))
        if self._backfill:
            backfill.catch_up(self._backfill.history, self._analyser, self._histories)
