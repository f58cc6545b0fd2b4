"""A reader or the writer of filelock's SoftReadWriteLock, in `NAME.rw/holders`.

A killed holder keeps the others waiting until they have watched its lease run out.
"""

from jobtop.metadata import files
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Edit, Format, Reading
from jobtop.metadata.formats.lock_file import judge_holder, parse_holder

TOKEN = "[0-9a-f]" * 32
ADVICE = "filelock frees this lock by itself when a waiter has seen the lease run out, and no sooner."


def read(path: str, context: ScanContext) -> Reading:
    data, stat = files.read(path)
    if not data.startswith(b"filelock-rw/") or not (holder := parse_holder(data.decode(errors="replace"))):
        raise files.UnreadableError("it names no holder")
    return Reading(judge_holder(path, stat, holder, context), (Edit(path, None),), advice=(ADVICE,))


FORMAT = Format("lock", f"*.rw/holders/{TOKEN}", read)
