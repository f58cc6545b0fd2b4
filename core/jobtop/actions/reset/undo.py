"""Puts back the files that a reset changed, unless their tool has written since."""

import glob
import os
import time
from typing import NamedTuple

from jobtop.actions.reset import Change, ResetOutcome, ResetPlan, ResetRequest, atomic_file, backups
from jobtop.actions.reset.apply import reads_back
from jobtop.config.metadata import MetadataConfig
from jobtop.errors import BadInputError, RefusedError
from jobtop.metadata import files
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Edit
from jobtop.metadata.scan import Scanner


class Restore(NamedTuple):
    path: str
    lock: str | None
    current: bytes | None  # None if it was moved aside
    backup: str
    original: files.Content


def make_plan(request: ResetRequest, config: MetadataConfig) -> ResetPlan:
    path = files.locate(request.path)
    return _plan(path, _restores(path, config), time.time())


def apply_plan(plan: ResetPlan, config: MetadataConfig) -> ResetOutcome:
    restores = _restores(plan.path, config)
    if _plan(plan.path, restores, plan.time) != plan:
        raise atomic_file.changed(plan.path)
    if restores[0].current is None:
        _move_back(restores[0])
    else:
        _replace(restores)
    verified = all(reads_back(restore.path, restore.original.data) for restore in restores)
    return ResetOutcome(plan.path, undo=True, verified=verified)


def _plan(path: str, restores: list[Restore], now: float) -> ResetPlan:
    current = restores[0].current
    changes = tuple(Change(restore.path) for restore in restores)
    return ResetPlan(path, changes, None if current is None else backups.digest(current), now)


def _restores(path: str, config: MetadataConfig) -> list[Restore]:
    record = atomic_file.target_of(path)
    found = Scanner(config).read(path, ScanContext(config))
    edits = found[1].edits if found and found[1].edits else (Edit(path, None),)
    own, *others = (_restore(edit, record) for edit in edits)
    if own is None:
        raise BadInputError(f"{path} has no reset to undo")
    # One of the others has none if an earlier undo was cut short after it.
    return [own, *filter(None, others)]


def _restore(edit: Edit, record: str) -> Restore | None:
    path = atomic_file.target_of(edit.path)
    try:
        current = files.read(path) if os.path.lexists(path) else None
        backup = backups.backup_of(path, record, current.data if current else None)
        original = files.read(backup) if os.path.lexists(backup) else None
    except (OSError, files.UnreadableError) as error:
        raise RefusedError(f"{path} cannot be restored: {files.cause(error)}") from None
    if original is None:
        _check_unwritten(path, record, current.data if current else None)
        return None
    # In a folder like /tmp, anyone could have put a file of that name there.
    if os.path.islink(backup) or (current and current.stat.st_uid != original.stat.st_uid):
        raise RefusedError(f"{backup} is not a backup that jobtop made: it is a link, or another user's")
    return Restore(path, edit.lock, current.data if current else None, backup, original)


def _check_unwritten(path: str, record: str, current: bytes | None) -> None:
    """Refuse if a file that has no matching backup was written since its reset, rather than never reset."""
    start = os.path.join(backups.folder_for(path), backups.prefix(path, record))
    if others := glob.glob(f"{glob.escape(start)}*.bak"):
        newest = max(others, key=lambda backup: files.modified(backup) or 0)
        if not reads_back(newest, current):
            raise RefusedError(f"{path} has been written since the reset; the original is in {newest}")


def _replace(restores: list[Restore]) -> None:
    with atomic_file.transaction(restores[0].path) as stack:
        for restore in restores:
            if restore.lock:
                atomic_file.take_lock(stack, restore.lock)
        steps = []
        for restore in reversed(restores):
            file = atomic_file.HeldFile(stack, restore.path)
            if file.data != restore.current:
                raise atomic_file.changed(restore.path)
            # With its old time, since a file's time is a heartbeat to some formats.
            steps.append(
                (file, file.stage(restore.original.data, restore.original.stat.st_mtime_ns), restore)
            )
        for file, staged, _ in steps:
            file.replace_with(staged)
        for file, _, restore in steps:
            file.discard(restore.backup)


def _move_back(restore: Restore) -> None:
    with atomic_file.transaction(restore.path) as stack:
        backup, name = (
            os.path.join(atomic_file.pin_folder(stack, path), os.path.basename(path))
            for path in (restore.backup, restore.path)
        )
        os.link(backup, name, follow_symlinks=False)  # unlike a rename, it never replaces a new lock
        os.unlink(backup)
