"""The one interface between a view and what it shows, whether that is live, replayed or remote."""

from collections.abc import Iterator
from typing import Protocol

from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.analysis.history import Histories
from jobtop.sample import MetadataFile, ProcessId
from jobtop.snapshot import Details, Snapshot


class Feed(Protocol):
    """Every method but `close` may block, so a screen calls them from a thread."""

    @property
    def histories(self) -> Histories:
        """Safe to read from any thread."""

    def snapshots(self) -> Iterator[Snapshot]:
        """One a tick, the first at once, until the feed is closed."""

    def details(self, process: ProcessId) -> Details:
        """Raises BadInputError if the process has ended."""

    def plan(self, request: Request[PlanT]) -> PlanT:
        """Changes nothing. Raises RefusedError or BadInputError."""

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT:
        """Raises RefusedError or BadInputError, with nothing changed."""

    def watch_metadata(self, folder: str) -> None:
        """Add a folder to those whose metadata files are in each snapshot."""

    def metadata_log(self, path: str) -> tuple[str, ...]:
        """The last lines of the log of the job that this metadata file describes."""

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> dict[str, tuple[MetadataFile, ...]]:
        """By folder, the unfinished metadata files in watched folders and those that these work in."""

    def close(self) -> None: ...
