"""The `[metadata]` table: where to look for metadata files, and the formats that a user describes."""

import unicodedata
from typing import Annotated

from msgspec import Meta

from jobtop.config.values import Duration, Section
from jobtop.errors import BadInputError
from jobtop.units import DAY, MINUTE

Text = Annotated[str, Meta(min_length=1, max_length=200)]
Status = str | int | bool


class CustomFormat(Section, frozen=True):
    """A JSON or YAML status file. A dot in a key goes one level down: `job.state`."""

    glob: Text
    status_key: Text
    running: Status | tuple[Status, ...]
    reset: Status
    name: Text = "custom"
    pid_key: Text | None = None
    host_key: Text | None = None
    heartbeat_key: Text | None = None
    log_key: Text | None = None

    def __post_init__(self) -> None:
        if self.running == ():
            raise BadInputError("`running` needs at least one value")
        if self.is_running(self.reset):
            raise BadInputError(f"`reset` is {self.reset!r}, which is also a `running` value")

    def is_running(self, status: object) -> bool:
        running = self.running if isinstance(self.running, tuple) else (self.running,)
        return _folded(status) in map(_folded, running)


class MetadataConfig(Section, frozen=True):
    paths: Annotated[tuple[str, ...], Meta(description="Folders to watch for job metadata files.")] = ()
    silence: Annotated[
        Duration, Meta(description="A run that has no heartbeat, like MLflow's, is stale after this silence.")
    ] = Duration(DAY)
    heartbeat_timeout: Annotated[
        Duration,
        Meta(
            description="A heartbeat has stopped after this long; by another machine's clock, three times it."
        ),
    ] = Duration(5 * MINUTE)
    formats: Annotated[
        tuple[CustomFormat, ...],
        Meta(description="Your own status files, each a table with glob, status_key, running and reset."),
    ] = ()


def _folded(status: object) -> str:
    """The status without its case, spacing or final full stop.

    Any status that is not a running one counts as finished, so spelling must not set two apart.
    """
    return unicodedata.normalize("NFKC", str(status)).strip().rstrip(".").casefold()
