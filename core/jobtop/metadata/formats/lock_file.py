"""A `*.lock` whose existence is the lock, like filelock's SoftFileLock. It outlives a killed owner."""

import os

from jobtop.metadata import files, signs
from jobtop.metadata.format import Edit, Format, Judgement, Reading
from jobtop.metadata.look import Look
from jobtop.sources.visibility import pid_namespace
from jobtop.units import KIB

LARGEST = KIB  # a larger one pins packages, like uv.lock


def read(path: str, look: Look) -> Reading | None:
    # TAO's flocks stay for good, and say nothing about a job.
    if path.endswith("_lock.lock") or os.lstat(path).st_size > LARGEST:
        return None
    data, stat = files.read(path)
    words = data.decode("utf-8-sig", "replace").split()
    pid = signs.parse_pid(words[0]) if 1 <= len(words) <= 3 else None  # a pid, its host, its start
    if words and not pid:
        return None
    judgement = signs.in_use(look, path, stat)
    if judgement is None and pid:
        # In a container, filelock adds the pid namespace to the host's name.
        namespace = pid_namespace(look.machine.procfs.root) or 0
        host = "".join(words[1:2]).removesuffix(f"?pidns-{namespace:x}")
        judgement = signs.by_pid(look, path, pid, stat.st_mtime, host=host)
    judgement = judgement or Judgement(
        "unknown",
        ("no process here has it open, but it is empty, so it may be a released flock, which is harmless",),
    )
    return Reading(judgement, (Edit(path, None),))


FORMAT = Format("lock", "*.lock", read)
