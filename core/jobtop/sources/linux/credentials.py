"""Reads a process's user, groups and signal masks from its `status`."""

import os

from msgspec import Struct

from jobtop.sources.linux.procfs import Procfs


class Credentials(Struct, frozen=True):
    uid: int
    gid: int
    groups: tuple[int, ...]
    set_id: bool  # its real, effective and saved ids differ
    capabilities: int
    inner_pid: int  # in its own pid namespace
    # Sets of signals, as bits. gVisor shows none of them.
    caught: int | None
    ignored: int | None
    blocked: int | None  # by its main thread
    pending: int | None

    def catches(self, signal: int) -> bool:
        return _has(self.caught, signal)

    def ignores(self, signal: int) -> bool:
        return _has(self.ignored, signal)

    def blocks(self, signal: int) -> bool:
        return _has(self.blocked, signal)

    def has_pending(self, signal: int) -> bool:
        return _has(self.pending, signal)


def _has(signals: int | None, signal: int) -> bool:
    return bool((signals or 0) >> signal - 1 & 1)


def read_credentials(procfs: Procfs, pid: int) -> Credentials:
    lines = (line.partition(b":") for line in procfs.status(pid).split(b"\n"))
    fields = {name: value.split() for name, _, value in lines}

    def signals(name: bytes) -> int | None:
        return int(fields[name][0], 16) if name in fields else None

    return Credentials(
        uid=int(fields[b"Uid"][0]),
        gid=int(fields[b"Gid"][0]),
        groups=tuple(map(int, fields[b"Groups"])),
        set_id=len(set(fields[b"Uid"])) > 1 or len(set(fields[b"Gid"])) > 1,
        capabilities=int(fields[b"CapPrm"][0], 16),
        inner_pid=int(fields.get(b"NSpid", [pid])[-1]),
        caught=signals(b"SigCgt"),
        ignored=signals(b"SigIgn"),
        blocked=signals(b"SigBlk"),
        pending=signals(b"ShdPnd"),
    )


def shares_our_files(procfs: Procfs, pid: int) -> bool:
    """Whether a path and a uid mean the same to it as to jobtop."""
    return all(
        os.path.samefile(f"{procfs.root}/{pid}/{name}", f"{procfs.root}/self/{name}")
        for name in ("ns/mnt", "ns/user", "root")
        if os.path.exists(f"{procfs.root}/self/{name}")
    )
