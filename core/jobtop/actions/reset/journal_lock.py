"""Moves aside the lock of an Optuna journal, which is often a link, or puts it back."""

import os
import time

from jobtop.actions.reset import Change, ResetOutcome, ResetPlan, ResetRequest, atomic_file, backups
from jobtop.config.metadata import MetadataConfig
from jobtop.errors import BadInputError, RefusedError
from jobtop.metadata import files
from jobtop.metadata.context import ScanContext
from jobtop.metadata.stores import journal_lock
from jobtop.sample.tick import MetadataFile


def make_plan(request: ResetRequest, config: MetadataConfig) -> ResetPlan:
    path = files.locate(request.path)
    if request.undo:
        if not os.path.lexists(backups.backup_of(path, path, None)):
            raise BadInputError(f"{path} has no reset to undo")
        if os.path.lexists(path):
            raise RefusedError(f"{path} has been taken since the reset")
        return ResetPlan(path, (Change(path),), None, time.time())
    try:
        identity, judgement = _identity(path), journal_lock.judge(path, ScanContext(config))
    except OSError as error:
        raise BadInputError(f"{path}: {files.cause(error)}") from None
    if judgement.verdict != "stale":
        evidence = "; ".join(judgement.evidence)
        raise RefusedError(
            f"{path} is {judgement.verdict}: {evidence}. A lock that may be held stays, even with --force"
        )
    file = MetadataFile(path, journal_lock.FORMAT, *judgement)
    return ResetPlan(path, (Change(path),), identity, time.time(), file)


def apply_plan(plan: ResetPlan, config: MetadataConfig) -> ResetOutcome:
    make_plan(ResetRequest(plan.path, undo=plan.undo), config)
    backup = backups.backup_of(plan.path, plan.path, None)
    with atomic_file.transaction(plan.path) as stack:
        folder = atomic_file.pin_folder(stack, plan.path)
        lock, aside = (os.path.join(folder, os.path.basename(path)) for path in (plan.path, backup))
        if plan.undo:
            _put_back(aside, lock)
            return ResetOutcome(plan.path, undo=True, verified=True)
        if _identity(lock) != plan.digest:
            raise atomic_file.changed(plan.path)
        os.rename(lock, aside)
        if _identity(aside) != plan.digest:  # a worker took it just then
            _put_back(aside, lock)
            raise atomic_file.changed(plan.path)
    return ResetOutcome(plan.path, undo=False, verified=True, backups=(backup,))


def _put_back(aside: str, lock: str) -> None:
    os.link(aside, lock, follow_symlinks=False)  # unlike a rename, it never replaces a new lock
    os.unlink(aside)


def _identity(path: str) -> str:
    found = os.lstat(path)
    return backups.digest(f"{found.st_ino} {found.st_mtime_ns}".encode())
