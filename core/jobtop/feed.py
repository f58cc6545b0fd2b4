"""The one interface between a screen or a command and what it shows: live, replayed or remote."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.analysis.history import Histories
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import ProcessStacks
from jobtop.sample.tick import MetadataFile
from jobtop.snapshot import Snapshot

if TYPE_CHECKING:
    from jobtop.on_request import Core, Descriptors, Details, Figures, Threads


class Feed(Protocol):
    """A source of snapshots. Every method but `close` may block, so a screen calls them from a thread."""

    @property
    def histories(self) -> Histories:
        """The history behind the sparklines. Any thread may read it."""

    def snapshots(self) -> Iterator[Snapshot]:
        """Yield a snapshot at once and then one for each tick, until the feed is closed."""

    def details(self, process: ProcessId) -> "Details":
        """Read the details of one process. Raises BadInputError if it has ended."""

    def stacks(self, processes: tuple[ProcessId, ...], seconds: float) -> tuple[ProcessStacks, ...]:
        """Watch the Python stacks of these processes for this long. It stops and changes nothing."""

    def threads(self, process: ProcessId) -> "Threads":
        """List a process's threads. It and the next three raise RefusedError or BadInputError."""

    def descriptors(self, process: ProcessId) -> "Descriptors":
        """List the files, sockets and pipes that a process has open."""

    def figures(self) -> "tuple[Figures, ...]":
        """Read what the optional columns show, for every process."""

    def cores(self) -> "tuple[Core, ...]":
        """Read how long each CPU has worked."""

    def want_gpu_details(self) -> None:
        """Put each GPU's costly figures in the snapshots of the next few seconds. May raise RefusedError."""

    def plan(self, request: Request[PlanT]) -> PlanT:
        """Work out what an action would do, and change nothing. Raises RefusedError or BadInputError."""

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT:
        """Carry out a plan. Raises RefusedError or BadInputError, with nothing changed."""

    def watch_metadata(self, folder: str) -> None:
        """Add a folder to those whose metadata files are in each snapshot."""

    def metadata_log(self, path: str) -> tuple[str, ...]:
        """The last lines of the log of the job that this metadata file describes."""

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> dict[str, tuple[MetadataFile, ...]]:
        """The unfinished metadata files of these processes, by watched folder or working directory."""

    def close(self) -> None: ...


class MachineFeed(Feed, Protocol):
    """The feed of a running machine, local or remote, as opposed to a recording.

    `kill`, `gc` and `reset` learn everything through one, so nothing can come from the wrong machine.
    """

    @property
    def host_name(self) -> str | None:
        """The name that the user gave the remote host, or None for this machine."""

    @property
    def command_prefix(self) -> str:
        """The start of a suggested command that acts on the same machine, such as `jobtop --host gpu-07`."""

    def find(self, pid: int, start_time: float | None = None) -> ProcessId:
        """Identify the process that has this pid now. Raises BadInputError if there is none."""

    def caller(self) -> str:
        """The name of the user that jobtop runs as on that machine."""

    def settled(self, seconds: float | None = None) -> Snapshot:
        """Take one snapshot after sampling for this long; by default, just long enough for CPU%."""

    def admit(self, action: str) -> None:
        """Raise RefusedError in read-only mode, before a command spends time on choosing its targets."""

    def refuse(self, action: str, reason: str, plan: Plan[Any] | None = None) -> RefusedError:
        """Log the caller's own refusal, such as of a plan that nobody confirmed. Returns the error."""
