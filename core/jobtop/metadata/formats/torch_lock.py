"""The `lock` in the build folder of a PyTorch extension.

The builder keeps it open and deletes it when done. If it is killed, every later import waits for ever.
"""

import glob
import os
import stat

from jobtop.metadata import files, liveness, locks, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Edit, Format, Judgement, Reading

ADVICE = "Restart the jobs that wait for this lock: they would load a half-built module."


def read(path: str, context: ScanContext) -> Reading | None:
    folder = os.path.dirname(path)
    if "torch_extensions" not in folder and not os.path.lexists(f"{folder}/build.ninja"):
        return None
    found = files.read(path).stat
    judgement = owners.in_use(context, path, found) or _judge_unused(path, found, context)
    return Reading(judgement, (Edit(path, None),), advice=(ADVICE,))


def _judge_unused(path: str, found: os.stat_result, context: ScanContext) -> Judgement:
    unused = "no process here has it open"
    if not context.index.is_local(path):
        return Judgement("unknown", (f"{unused}, but {liveness.may_be_shared(context, path)}",))
    if hidden := _judge_hidden(path, found, context):
        return hidden
    # Newer versions flock the same path and leave it there. Only the older kind is created executable.
    if not found.st_mode & stat.S_IXUSR and glob.glob("*.so", root_dir=os.path.dirname(path)):
        return Judgement("unknown", (f"{unused}, but it looks like a released flock, which is harmless",))
    return Judgement(
        "stale", (f"{unused}, as a running build would", f"it was made {context.ago(found.st_mtime)}")
    )


def _judge_hidden(path: str, found: os.stat_result, context: ScanContext) -> Judgement | None:
    """The judgement if a process that jobtop cannot see may have the lock open, or else None."""
    if os.geteuid() == 0 and not context.index.is_contained:
        return None
    # A reset asks the kernel just before it opens the file itself.
    is_open = False if context.resetting else locks.is_open(path)
    if is_open:
        return Judgement("live", ("a process that jobtop cannot inspect has it open",))
    if is_open is None and os.geteuid() not in (0, found.st_uid):
        return Judgement("unknown", ("it belongs to another user, whose open files jobtop may not see",))
    if is_open is None and owners.may_be_outside(context, path, found):
        return Judgement("unknown", ("its builder may run outside this container; run jobtop on the host",))
    return None


FORMAT = Format("torch-lock", "lock", read)
