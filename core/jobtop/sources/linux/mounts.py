"""What is mounted where, as jobtop sees it."""

import os
import re
from typing import NamedTuple

_ESCAPE = re.compile(rb"\\([0-7]{3})")


class Mount(NamedTuple):
    point: str
    root: str  # the folder of the file system that stands at `point`
    kind: str
    options: tuple[str, ...]  # the file system's own


def read_mounts(proc: str = "/proc", pid: str = "self") -> list[Mount]:
    """Every mount, in the order of mounting."""
    mounts = []
    with open(f"{proc}/{pid}/mountinfo", "rb") as lines:
        for line in lines:
            head, _, tail = line.rstrip(b"\n").partition(b" - ")
            root, point = map(_unescaped, head.split(b" ")[3:5])
            kind, *_, options = map(os.fsdecode, tail.split(b" "))
            mounts.append(Mount(point, root, kind, tuple(options.split(","))))
    return mounts


def mounts_of_init(proc: str = "/proc") -> list[Mount]:
    """The mounts of pid 1, if they are not jobtop's and it may enter them, as from a privileged container."""
    try:
        if os.readlink(f"{proc}/1/ns/mnt") == os.readlink(f"{proc}/self/ns/mnt"):
            return []
        return [mount._replace(point=f"{proc}/1/root{mount.point}") for mount in read_mounts(proc, "1")]
    except OSError:
        return []


def _unescaped(field: bytes) -> str:
    return os.fsdecode(_ESCAPE.sub(lambda escape: bytes([int(escape[1], 8)]), field))
