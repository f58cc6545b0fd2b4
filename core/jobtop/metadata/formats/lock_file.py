"""A `*.lock` file, which is a soft lock or a flock.

The existence of a soft lock, like filelock's SoftFileLock, is the lock, which outlives a killed owner.
A flock is freed by the kernel, and its file is left behind by design: empty, or with its last holder's pid.
"""

import os
import string
from typing import NamedTuple

from jobtop.metadata import files, liveness, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Edit, Format, Judgement, Reading
from jobtop.metadata.formats import snakemake_lock
from jobtop.units import KIB

MAX_SIZE = KIB  # a larger one pins packages, like uv.lock
RELEASED = "so it may be a released flock, which is harmless"


class Holder(NamedTuple):
    pid: int
    host: str = ""  # only a soft lock's


def read(path: str, context: ScanContext) -> Reading | None:
    if snakemake_lock.FORMAT.matches(path):
        return None
    # TAO's flocks stay for good, and say nothing about a job.
    if path.endswith("_lock.lock") or os.lstat(path).st_size > MAX_SIZE:
        return None
    data, stat = files.read(path)
    text = data.decode("utf-8-sig", "replace").strip()
    holder = parse_holder(text) if text else None
    if text and not holder:
        return None
    judgement = owners.in_use(context, path, stat) or _judge_unused(path, stat, holder, context)
    return Reading(judgement, (Edit(path, None),))


def parse_holder(text: str) -> Holder | None:
    """The holder that a lock names: its pid, host and perhaps start on a line each, or as `key=value`."""
    lines, words = [line.strip() for line in text.splitlines()], text.split()
    if lines[0].startswith(("filelock/", "filelock-rw/")):
        fields = dict(line.partition("=")[::2] for line in lines)
        lines = words = [fields.get("pid", ""), fields.get("host", "")]
    # A NUL marks the file that filelock's strict lock leaves in place for good.
    if len(words) > 3 or "\0" in text or not (pid := liveness.parse_pid(words[0])):
        return None
    return Holder(pid, lines[1] if lines == words and lines[1:] else "")


def _judge_unused(path: str, stat: os.stat_result, holder: Holder | None, context: ScanContext) -> Judgement:
    if not holder:
        return Judgement("unknown", (f"no process here has it open, but it is empty, {RELEASED}",))
    return judge_holder(path, stat, holder, context)


def judge_holder(path: str, stat: os.stat_result, holder: Holder, context: ScanContext) -> Judgement:
    """Judges a lock by the process that it names."""
    # In a container, filelock adds the pid namespace to the host's name.
    host, _, suffix = holder.host.partition("?pidns-")
    namespace = int(suffix, 16) if suffix and all(digit in string.hexdigits for digit in suffix) else None
    judgement = owners.by_pid(context, path, stat, holder.pid, host, namespace).judgement
    if judgement.verdict == "stale" and not host:
        return Judgement("unknown", (f"{judgement.evidence[0]}, but the file names no host, {RELEASED}",))
    return judgement


FORMAT = Format("lock", "*.lock", read)
