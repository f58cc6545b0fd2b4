"""The lock of an Optuna journal: a link or an empty file beside it, which exists for one append."""

import os
import stat

from jobtop.metadata import liveness, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Judgement
from jobtop.metadata.stores import journal, recognition
from jobtop.units import format_duration

FORMAT = "optuna-lock"
SUFFIX = ".lock"
GRACE = 30  # seconds, after which Optuna itself takes a lock away unless it is told not to


def is_lock(path: str) -> bool:
    """Whether this is the name of a journal's lock, which need not exist."""
    return path.endswith(SUFFIX) and recognition.format_of(path.removesuffix(SUFFIX)) == journal.FORMAT


def judge(path: str, context: ScanContext) -> Judgement:
    index, found, store = context.index, os.lstat(path), path.removesuffix(SUFFIX)
    if not (stat.S_ISLNK(found.st_mode) or (stat.S_ISREG(found.st_mode) and not found.st_size)):
        return Judgement("unreadable", ("it is neither a link nor an empty file, as Optuna's locks are",))
    taken = f"it was taken {context.ago(found.st_mtime)}, and Optuna holds it for one append"
    if openers := index.openers(store, os.stat(store)):
        processes = tuple(process.id for process in openers)
        return Judgement("live", (f"{liveness.pids(processes)} has the journal open", taken), processes)
    earlier = [
        python.process
        for python in index.pythons
        if python.uid == found.st_uid and index.earliest_start(python.process) <= found.st_ctime + 1
    ]
    if held_up := [process.id for process in earlier if process.state == "stopped"]:
        return Judgement("unknown", (f"{liveness.pids(held_up)} is stopped, and may hold it", taken))
    in_sight = (
        index.is_local(path)
        and os.geteuid() in (0, found.st_uid)
        and not owners.may_be_outside(context, path, found)
    )
    if in_sight and not earlier:
        return Judgement("stale", ("no process that could have taken it is left", taken))
    limit = GRACE + (0 if in_sight else context.clock_skew)
    if context.now - found.st_mtime > limit:
        return Judgement("stale", (taken,))
    return Judgement(
        "unknown",
        (taken, f"its holder may still be at work, so it is stale only after {format_duration(limit)}"),
    )
