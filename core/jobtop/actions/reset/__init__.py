"""Resets a stale metadata file, or undoes that."""

from typing import ClassVar, Protocol

from msgspec import Struct

from jobtop.actions.base import Outcome, Plan, Request
from jobtop.config import Config
from jobtop.config.metadata import MetadataConfig
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import MetadataFile


class Value(Struct, frozen=True):
    """A key and its values, as text. `old` is None if the key is being added."""

    key: str
    old: str | None
    new: str


class Change(Struct, frozen=True):
    """What happens to one file. A reset with no values moves it aside."""

    path: str
    values: tuple[Value, ...] = ()


class ResetOutcome(Outcome, frozen=True):
    path: str
    undo: bool
    verified: bool  # reading back gave what was written
    backups: tuple[str, ...] = ()

    def summary(self) -> str:
        done = f"{'restored' if self.undo else 'reset'} {self.path}"
        return done if self.verified else f"{done}, but its tool has already written over that"


class ResetPlan(Plan[ResetOutcome], frozen=True):
    action: ClassVar[str] = "reset"

    path: str
    changes: tuple[Change, ...]
    digest: str | None  # of the file as it was planned on; None if it is not there
    time: float
    file: MetadataFile | None = None  # None for an undo
    advice: tuple[str, ...] = ()
    force: bool = False  # it is not stale

    @property
    def undo(self) -> bool:
        return self.file is None

    def lines(self) -> list[str]:
        """The exact change, for a person."""
        lines = []
        for change in self.changes:
            lines.append(change.path)
            lines += [f"  {value.key}: {value.old or '(missing)'} -> {value.new}" for value in change.values]
            if not change.values:
                lines.append("  is restored from its backup" if self.undo else "  is moved aside")
        return lines

    def apply(self, config: Config) -> ResetOutcome:
        return _steps(self.path, self.undo).apply_plan(self, config.metadata)


class ResetRequest(Request[ResetPlan], frozen=True):
    action: ClassVar[str] = "reset"

    path: str
    force: bool = False  # even if it is live or unknown
    undo: bool = False
    owners: tuple[ProcessId, ...] = ()  # those that jobtop saw run its job

    def plan(self, config: Config) -> ResetPlan:
        return _steps(self.path, self.undo).make_plan(self, config.metadata)


class _Steps(Protocol):
    def make_plan(self, request: ResetRequest, config: MetadataConfig) -> ResetPlan: ...

    def apply_plan(self, plan: ResetPlan, config: MetadataConfig) -> ResetOutcome: ...


def _steps(path: str, is_undo: bool) -> _Steps:
    """The module that resets or restores this kind of file."""
    from jobtop.actions.reset import apply, journal_lock, stores, undo
    from jobtop.metadata import files
    from jobtop.metadata.stores.journal_lock import is_lock
    from jobtop.metadata.stores.recognition import format_of

    path = files.locate(path)
    if is_lock(path):
        return journal_lock
    if format_of(path):
        return stores
    return undo if is_undo else apply
