"""Resets the dead runs of a store, or undoes that. The backup holds those rows alone."""

import contextlib
import glob
import json
import os
import time
from contextlib import ExitStack

import msgspec

from jobtop.actions.reset import (
    Change,
    ResetOutcome,
    ResetPlan,
    ResetRequest,
    Value,
    atomic_file,
    backups,
    store_writers,
)
from jobtop.actions.reset.store_writers import Row
from jobtop.config.metadata import MetadataConfig
from jobtop.errors import BadInputError, RefusedError
from jobtop.metadata import files
from jobtop.metadata.context import OwnerTracker, ScanContext
from jobtop.metadata.format import Reading
from jobtop.metadata.scan import showable
from jobtop.metadata.stores import journal, recognition, verdicts
from jobtop.metadata.stores.run import Run, Values
from jobtop.sample.tick import MetadataFile
from jobtop.text import counted, printable

MARK = "rows"  # in a backup's name, before the time of the reset
_REOPEN = "A worker that has read the journal since the reset sees these trials as failed until it restarts."


class Backup(msgspec.Struct, frozen=True):
    format: str
    rows: list[Row]


def make_plan(request: ResetRequest, config: MetadataConfig) -> ResetPlan:
    path = files.locate(request.path)
    return _plan_undo(path, time.time())[0] if request.undo else _plan(path, request, config, time.time())[0]


def apply_plan(plan: ResetPlan, config: MetadataConfig) -> ResetOutcome:
    if plan.file is None:
        return _undo(plan)
    request = ResetRequest(plan.path, plan.force, owners=plan.file.owners)
    # The runs are judged before the lock is taken, so that the store's writers wait only for the change.
    _, dead = _plan(plan.path, request, config, min(plan.time, time.time()))
    target, shown = atomic_file.target_of(plan.path), set(plan.changes[0].values)
    runs = [run for run in dead if shown.issuperset(_values(run.name, run.old, run.new))]
    if _digest(runs) != plan.digest:
        raise atomic_file.changed(plan.path)
    format = plan.file.format
    with atomic_file.transaction(plan.path) as stack, store_writers.locked(stack, target, format) as store:
        current = {run.key: run for run in store.runs(min(plan.time, time.time()))}
        if any(current.get(run.key) != run for run in runs):
            raise atomic_file.changed(plan.path)
        rows = store.rows(runs)
        backup = _back_up(stack, target, Backup(format, rows))
        try:
            store.write(rows, undo=False)
        except Exception:
            with contextlib.suppress(OSError):
                os.unlink(_pinned(stack, backup))
            raise
    return ResetOutcome(plan.path, undo=False, verified=_reads_back(target, format, rows), backups=(backup,))


def _plan(
    path: str, request: ResetRequest, config: MetadataConfig, now: float
) -> tuple[ResetPlan, list[Run]]:
    target, format = atomic_file.target_of(path), _format(path)
    try:
        judged = verdicts.judge_runs(
            path, format, ScanContext(config, OwnerTracker({path: request.owners}), now=now)
        )
    except (OSError, files.UnreadableError) as error:
        raise BadInputError(f"{path}: {files.cause(error)}") from None
    judgement = showable(Reading(verdicts.summary(judged))).judgement
    evidence = "; ".join(judgement.evidence)
    if not judged:
        raise RefusedError(f"{path} needs no reset: {evidence}")
    chosen = [each for each in judged if each.verdict == "stale" or (request.force and each.forceable)]
    if not chosen:
        advice = "A run that may be alive is never reset, even with --force"
        if any(each.forceable for each in judged):
            advice = "To reset what no process is running, add --force"
        raise RefusedError(f"{path} is {judgement.verdict}: {evidence}. {advice}")
    runs = [each.run for each in chosen]
    change = Change(target, tuple(value for run in runs for value in _values(run.name, run.old, run.new)))
    spared = len(judged) - len(chosen)
    notes = (f"This leaves {counted(spared, 'other run')} alone.",) if spared else ()
    force = any(each.verdict != "stale" for each in chosen)
    file = MetadataFile(path, format, *judgement)
    return ResetPlan(path, (change,), _digest(runs), now, file, notes, force), runs


def _plan_undo(path: str, now: float) -> tuple[ResetPlan, str, list[Row]]:
    """Plan to undo the latest reset of which anything is left."""
    target, format = atomic_file.target_of(path), _format(path)
    start = os.path.join(os.path.dirname(target), backups.prefix(target, target) + MARK)
    names = sorted(glob.glob(f"{glob.escape(start)}[0-9]*.bak"), reverse=True)
    for name in names:
        try:
            saved = _read_backup(name, target)
            rows = store_writers.still_reset(target, format, saved)
        except (OSError, files.UnreadableError) as error:
            raise RefusedError(f"{path} cannot be restored: {files.cause(error)}") from None
        if rows:
            values = tuple(value for row in rows for value in _values(row.name, row.new, row.old))
            advice = [_REOPEN] if format == journal.FORMAT else []
            if written := len(saved) - len(rows):
                advice.append(f"This leaves alone {counted(written, 'run')} written since the reset.")
            digest = backups.digest(msgspec.json.encode(rows))
            return ResetPlan(path, (Change(target, values),), digest, now, advice=tuple(advice)), name, rows
    if names:
        raise RefusedError(f"{path} has been written since the reset; the original rows are in {names[0]}")
    raise BadInputError(f"{path} has no reset to undo")


def _undo(plan: ResetPlan) -> ResetOutcome:
    fresh, backup, rows = _plan_undo(plan.path, plan.time)
    target, format = atomic_file.target_of(plan.path), _format(plan.path)
    with atomic_file.transaction(plan.path) as stack, store_writers.locked(stack, target, format) as store:
        if fresh != plan or not all(map(store.is_reset, rows)):
            raise atomic_file.changed(plan.path)
        store.write(rows, undo=True)
        with contextlib.suppress(OSError):
            os.unlink(_pinned(stack, backup))
    return ResetOutcome(plan.path, undo=True, verified=_reads_back(target, format, rows, undo=True))


def _reads_back(path: str, format: str, rows: list[Row], undo: bool = False) -> bool:
    try:
        return store_writers.still_reset(path, format, rows) == ([] if undo else rows)
    except (OSError, files.UnreadableError):
        return True  # the commit succeeded, and a busy store is no sign that it was overwritten


def _back_up(stack: ExitStack, path: str, backup: Backup) -> str:
    store = os.stat(path)
    name = os.path.join(os.path.dirname(path), f"{backups.prefix(path, path)}{MARK}{time.time_ns()}")
    staged, final = _pinned(stack, f"{name}.tmp"), _pinned(stack, f"{name}.bak")
    with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
        try:
            with contextlib.suppress(PermissionError):  # the store stays its owner's, whoever has the backup
                os.fchown(stream.fileno(), store.st_uid if os.geteuid() == 0 else -1, store.st_gid)
            os.fchmod(stream.fileno(), store.st_mode & 0o666)
            stream.write(msgspec.json.encode(backup))
            stream.flush()
            os.fsync(stream.fileno())
            os.rename(staged, final)
        except OSError:
            os.unlink(staged)
            raise
    return f"{name}.bak"


def _read_backup(name: str, path: str) -> list[Row]:
    # In a folder like /tmp, anyone could have put a file of that name there.
    if os.path.islink(name) or os.lstat(name).st_uid not in (os.stat(path).st_uid, os.geteuid()):
        raise RefusedError(f"{name} is not a backup that jobtop made: it is a link, or another user's")
    try:
        return msgspec.json.decode(files.head(name, files.regular(name).st_size), type=Backup).rows
    except msgspec.DecodeError as error:
        raise RefusedError(f"{name} is damaged: {error}") from None


def _format(path: str) -> str:
    if not (format := recognition.format_of(path)):
        raise atomic_file.changed(path)
    return format


def _pinned(stack: ExitStack, path: str) -> str:
    return os.path.join(atomic_file.pin_folder(stack, path), os.path.basename(path))


def _digest(runs: list[Run]) -> str:
    return backups.digest(repr(sorted((str(run.key), run.active) for run in runs)).encode())


def _values(name: str, old: Values, new: Values) -> list[Value]:
    return [
        Value(printable(f"{key} of {name}"), json.dumps(old.get(key)), json.dumps(new[key])) for key in new
    ]
