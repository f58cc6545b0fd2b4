"""A file whose first line is the pid of the process that wrote it."""

import json

from jobtop.metadata import files, liveness, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Edit, Format, Reading


def read(path: str, context: ScanContext) -> Reading:
    data, stat = files.read(path)
    judgement = owners.by_lock(context, path, stat) if context.index.lockers(stat) else None
    if judgement is None:
        words = data[:256].decode(json.detect_encoding(data), "replace").split()
        if not words:
            raise files.UnreadableError("it is empty")
        if not (pid := liveness.parse_pid(words[0])):
            raise files.UnreadableError("it does not start with a pid")
        judgement = owners.by_pid(context, path, stat, pid).judgement
    if judgement.verdict != "live":
        judgement = owners.in_use(context, path, stat) or judgement
    return Reading(judgement, (Edit(path, None),))


FORMAT = Format("pid", "*.pid", read)
