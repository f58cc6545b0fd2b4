"""Keeps other jobs' metadata files out of one job's recording. A watched folder can hold everyone's."""

from msgspec.structs import replace

from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot


class OwnMetadata:
    def __init__(self) -> None:
        self._paths: set[str] = set()  # of the files that have named a process of the job as their owner

    def only(self, sample: Sample, snapshot: Snapshot) -> tuple[Sample, Snapshot]:
        """Keep the job's own files, and a finding about files only if no other's can be in it."""
        own = {sample.attached, *(process.id for process in snapshot.processes)}
        files = tuple(f for f in sample.metadata if f.path in self._paths or not own.isdisjoint(f.owners))
        self._paths = {file.path for file in files}
        if any(f.verdict not in {"live", "finished"} and f.path not in self._paths for f in sample.metadata):
            findings = tuple(finding for finding in snapshot.findings if finding.kind != "stale-metadata")
            snapshot = replace(snapshot, findings=findings)
        return replace(sample, metadata=files), snapshot
