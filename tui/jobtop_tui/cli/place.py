"""Where `kill`, `gc` and `reset` act: on this machine, or on exactly one other."""

import contextlib
import os
from collections.abc import Mapping
from typing import Protocol

import click

from jobtop.actions.gate import Gate
from jobtop.sample import MetadataFile, ProcessId
from jobtop.snapshot import Snapshot
from jobtop_tui.cli.options import Options
from jobtop_tui.cli.param_types import GivenPid


class Place(Protocol):
    """All that those commands learn of a machine comes through this, so none of it can be the wrong one's."""

    @property
    def gate(self) -> Gate: ...

    @property
    def where(self) -> str:
        """` on gpu-07`, or nothing for this machine."""

    @property
    def jobtop(self) -> str:
        """How a suggested command starts, so that it acts in the same place."""

    def find(self, pid: GivenPid) -> ProcessId: ...

    def file(self, path: str) -> str:
        """Raises BadInputError if the path could mean another file there than was meant."""

    def snapshot(self) -> Snapshot: ...

    def caller(self) -> str:
        """The user that jobtop runs as there."""

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> Mapping[str, tuple[MetadataFile, ...]]: ...


def place_of(options: Options) -> Place:
    """Another host stays connected until the command ends."""
    if not options.is_remote:
        return _Here(options)
    from jobtop_tui.cli.elsewhere import elsewhere

    return click.get_current_context().with_resource(elsewhere(options))


class _Here:
    where, jobtop = "", "jobtop"

    def __init__(self, options: Options) -> None:
        self._options, self._config = options, options.config()
        self.gate = Gate(self._config)

    def find(self, pid: GivenPid) -> ProcessId:
        return pid.find()

    def file(self, path: str) -> str:
        return path

    def snapshot(self) -> Snapshot:
        with self._options.feed() as feed:
            return feed.settled()

    def caller(self) -> str:
        from jobtop.sources.linux.users import user_name

        return user_name(os.getuid())

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> Mapping[str, tuple[MetadataFile, ...]]:
        from jobtop.metadata.watcher import Watcher

        with contextlib.closing(Watcher(self._config)) as watcher:
            return watcher.near(processes)
