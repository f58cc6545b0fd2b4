"""Reads OOM kills from the kernel's log, which often only root may do."""

import os
import re
import time

from msgspec.structs import replace

from jobtop.masking import mask_text
from jobtop.patterns import pattern
from jobtop.sample.tick import OomKill
from jobtop.sources.linux.users import Users

_CONTEXT = pattern(r"oom-kill:.*?(?:oom_memcg=(.*)|global_oom),task_memcg=(.*),task=.*,pid=(\d+),uid=")
_KILLED = pattern(
    r"(?:.*: )?Killed process (\d+) \((.*)\) total-vm:\d+kB, anon-rss:(\d+)kB, file-rss:\d+kB"
    r"(?:, shmem-rss:(\d+)kB)?(?:, UID:(\d+))?"
)
# How the log writes a backslash, as in systemd's cgroups, and any byte that is not printable ASCII.
_ESCAPED = pattern(rb"\\x(?!0a)([0-9a-f]{2})")  # a newline stays escaped, so that a line stays one
_MAX_RECORD = 8192


class KernelLog:
    def __init__(self, contained: bool, path: str = "/dev/kmsg") -> None:
        """Open the log.

        `contained` says that jobtop is in a pid namespace, where the log's pids mean nothing.
        """
        self._contained = contained
        self._context: re.Match[str] | None = None
        self._caught_up = False
        self._users = Users()
        try:
            self._descriptor: int | None = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            self._descriptor = None

    @property
    def readable(self) -> bool:
        return self._descriptor is not None

    def kills(self, now: float) -> tuple[OomKill, ...]:
        """The kills logged since the last call, dated `now`. The first call gives all earlier ones."""
        kills = []
        while record := self._next_record():
            if (b"oom-kill:" in record or b"Killed process" in record) and (kill := self._parse(record, now)):
                kills.append(kill)
        self._caught_up = True
        users = {kill.uid: self._users.name(kill.uid) for kill in kills if kill.uid is not None}
        users |= self._users.learned() if users else {}
        return tuple(kill if kill.uid is None else replace(kill, user=users[kill.uid]) for kill in kills)

    def close(self) -> None:
        self._users.close()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _next_record(self) -> bytes:
        while self._descriptor is not None:
            try:
                return os.read(self._descriptor, _MAX_RECORD)
            except BrokenPipeError:  # the log overwrote some records, and goes on after them
                continue
            except OSError:
                break
        return b""

    def _parse(self, record: bytes, now: float) -> OomKill | None:
        record = _ESCAPED.sub(lambda escape: bytes([int(escape[1], 16)]), record)
        header, _, text = record.decode(errors="replace").partition(";")
        priority, _, microseconds = header.split(",")[:3]
        if int(priority) >= 8:  # written by a program, not by the kernel
            return None
        if context := _CONTEXT.match(text):
            self._context = context
        killed = _KILLED.match(text)
        if not killed:
            return None
        # The line that gives the cgroups is rate-limited, so the last one may be about another kill.
        context = self._context if self._context and self._context[3] == killed[1] else None
        # The log's clock drifts over weeks of uptime, so it dates only what happened before jobtop started.
        age = 0.0 if self._caught_up else max(0.001, time.monotonic() - int(microseconds) / 1e6)
        return OomKill(
            clock=now - age,
            pid=None if self._contained else int(killed[1]),
            name=mask_text(killed[2]),
            uid=int(killed[5]) if killed[5] else None,
            held=(int(killed[3]) + int(killed[4] or 0)) << 10,
            cgroup=context[2] if context else None,
            limit_cgroup=context[1] if context else None,
        )
