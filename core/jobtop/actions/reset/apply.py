"""Works out a reset, and carries it out under the owning tool's lock."""

import json
import os
import time

from jobtop.actions.reset import Change, ResetOutcome, ResetPlan, ResetRequest, Value, atomic_file, backups
from jobtop.config.metadata import MetadataConfig
from jobtop.errors import BadInputError, RefusedError
from jobtop.metadata import files
from jobtop.metadata.context import OwnerTracker, ScanContext
from jobtop.metadata.document import Document
from jobtop.metadata.format import Edit, Reading
from jobtop.metadata.scan import Scanner, unknown_format
from jobtop.sample.tick import MetadataFile


def make_plan(request: ResetRequest, config: MetadataConfig) -> ResetPlan:
    return _plan(files.locate(request.path), request, config, time.time())[0]


def apply_plan(plan: ResetPlan, config: MetadataConfig) -> ResetOutcome:
    request = ResetRequest(plan.path, plan.force, owners=plan.file.owners if plan.file else ())

    def check(held: bool = False) -> tuple[Edit, ...]:
        # As of the plan's time, so that the same values result, and any later sign of life counts as new.
        fresh, edits = _plan(plan.path, request, config, min(plan.time, time.time()), plan.digest, held)
        if fresh.changes != plan.changes:
            raise atomic_file.changed(plan.path)
        return edits

    edits = check()
    with atomic_file.transaction(plan.path) as stack:
        for edit in edits:
            if edit.lock:
                atomic_file.take_lock(stack, edit.lock)
        held = [atomic_file.HeldFile(stack, edit.path) for edit in edits]
        if check(held=True) != edits or backups.digest(held[0].data) != plan.digest:
            raise atomic_file.changed(plan.path)
        written = {file: _edited(file.data, edit) for file, edit in zip(held, edits, strict=True)}
        saved = _write(held[0], {file: data for file, data in written.items() if data != file.data})
    verified = all(reads_back(file.path, data) for file, data in written.items())
    return ResetOutcome(plan.path, undo=False, verified=verified, backups=saved)


def reads_back(path: str, written: bytes | None) -> bool:
    try:
        return files.read(path).data == written
    except (OSError, files.UnreadableError):
        return written is None


def _write(
    record: atomic_file.HeldFile, written: dict[atomic_file.HeldFile, bytes | None]
) -> tuple[str, ...]:
    saved = {file: backups.backup_of(file.path, record.path, data) for file, data in written.items()}
    staged = {}
    for file, data in written.items():
        if data is not None:
            file.back_up(saved[file])
            staged[file] = file.stage(data)
    # The record goes last: if jobtop dies in between, it is still stale, and a second reset finishes the job.
    for file in reversed(written):
        if file in staged:
            file.replace_with(staged[file])
        else:
            file.move_to(saved[file])
    return tuple(saved.values())


def _plan(
    path: str,
    request: ResetRequest,
    config: MetadataConfig,
    now: float,
    digest: str | None = None,
    held: bool = False,
) -> tuple[ResetPlan, tuple[Edit, ...]]:
    atomic_file.target_of(path)
    scanner, context = (
        Scanner(config),
        ScanContext(config, OwnerTracker({path: request.owners}), now=now, resetting=held),
    )
    if os.path.isdir(path):
        raise BadInputError(f"{path} is a folder; `jobtop stale` lists the metadata files in it")
    try:
        data, stat = files.read(path)
    except (OSError, files.UnreadableError) as error:
        raise BadInputError(f"{path}: {files.cause(error)}") from None
    if digest and backups.digest(data) != digest:
        raise atomic_file.changed(path)
    if not (found := scanner.read(path, context)):
        raise unknown_format(path)
    format, reading = found
    if context.index.lockers(stat):
        raise RefusedError(f"a running process holds a lock on {path}, so it is left alone")
    _check_verdict(path, reading, request.force)
    changes = tuple(change for edit in reading.edits if (change := _change(edit)))
    file = MetadataFile(path, format, *reading.judgement)
    force = file.verdict != "stale"
    return ResetPlan(path, changes, backups.digest(data), now, file, reading.advice, force), reading.edits


def _check_verdict(path: str, reading: Reading, force: bool) -> None:
    verdict, evidence = reading.judgement.verdict, "; ".join(reading.judgement.evidence)
    if verdict == "unreadable":
        raise BadInputError(f"{path}: {evidence}")
    if verdict == "finished":
        raise RefusedError(f"{path} needs no reset: {evidence}")
    if verdict == "blocked":
        raise RefusedError(f"{path} is blocked, and a reset would not help: {evidence}")
    if verdict != "stale" and not force:
        raise RefusedError(f"{path} is {verdict}: {evidence}. If you know that the job is gone, add --force")


def _change(edit: Edit) -> Change | None:
    """The change that an edit makes, or None if the file already has those values."""
    target = atomic_file.target_of(edit.path)
    if edit.values is None:
        if target != edit.path:
            raise RefusedError(f"{edit.path} is a link; name the file itself")
        return Change(target)
    try:
        document = Document(files.read(edit.path).data, edit.path)
        document.edited(edit.values)
    except (OSError, files.UnreadableError) as error:
        raise RefusedError(f"{edit.path} cannot be reset: {files.cause(error)}") from None
    values = tuple(
        Value(".".join(key), document.spelled(key), json.dumps(new, ensure_ascii=False))
        for key, new in edit.values.items()
        if document.get(*key) != new
    )
    return Change(target, values) if values else None


def _edited(data: bytes, edit: Edit) -> bytes | None:
    return None if edit.values is None else Document(data, edit.path).edited(edit.values)
