"""A file whose first line is the pid of the process that wrote it."""

import json

from jobtop.metadata import files, liveness, owners
from jobtop.metadata.context import Look
from jobtop.metadata.format import Edit, Format, Reading


def read(path: str, look: Look) -> Reading:
    data, stat = files.read(path)
    judgement = owners.by_lock(look, path, stat) if look.machine.lockers(stat) else None
    if judgement is None:
        words = data[:256].decode(json.detect_encoding(data), "replace").split()
        if not words:
            raise files.UnreadableError("it is empty")
        if not (pid := liveness.parse_pid(words[0])):
            raise files.UnreadableError("it does not start with a pid")
        judgement = owners.by_pid(look, path, stat, pid).judgement
    if judgement.verdict != "live":
        judgement = owners.in_use(look, path, stat) or judgement
    return Reading(judgement, (Edit(path, None),))


FORMAT = Format("pid", "*.pid", read)
