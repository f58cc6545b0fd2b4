"""The `LOCK` of a Nextflow session's cache, in `.nextflow/cache/ID/db`.

It is a lock of the kernel's, so it ends with its holder, and the file stays by design. While it is held, a
`-resume` of that session fails with "Unable to acquire lock on session".
"""

import os
import re

from jobtop.metadata import files, liveness, locks, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Edit, Format, Judgement, Reading

ADVICE = "If a run on another machine holds this lock, a reset lets a second run damage the session's cache."

_SESSION = re.compile(r"/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/db/LOCK$")


def read(path: str, context: ScanContext) -> Reading | None:
    if "/.nextflow/" not in path and not _SESSION.search(path):  # NXF_CACHE_DIR can move the folder
        return None
    stat = files.read(path).stat
    judgement = owners.in_use(context, path, stat) or _judge_unused(path, stat, context)
    return Reading(judgement, (Edit(path, None),), advice=(ADVICE,))


def _judge_unused(path: str, stat: os.stat_result, context: ScanContext) -> Judgement:
    index, free = context.index, "no process here holds it"
    if not index.is_local(path):
        return Judgement("unknown", (f"{free}, but {liveness.may_be_shared(context, path)}",))
    if index.is_contained:  # /proc/locks leaves out the holders in other pid namespaces
        is_open = None if context.resetting else locks.is_open(path)
        if is_open or (is_open is None and owners.may_be_outside(context, path, stat)):
            return Judgement(
                "unknown", (f"{free}, but one outside this container may; run jobtop on the host",)
            )
    return Judgement("finished", (f"{free}; a released lock is harmless",))


FORMAT = Format("nextflow-lock", "cache/*/db/LOCK", read)
