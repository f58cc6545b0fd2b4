"""The audit log: one JSON line for each action and each refusal."""

import functools
import json
import logging
import os
import time
from pathlib import Path

import msgspec
import platformdirs

FORMAT = 1

_log = logging.getLogger(__name__)


def path() -> Path:
    return platformdirs.user_state_path("jobtop") / "audit.jsonl"


def log(action: str, event: str, **fields: object) -> None:
    """Append a line. A home that cannot be written must not keep anyone from saving a node."""
    entry = {
        "format": FORMAT,
        "time": round(time.time(), 3),
        "host": os.uname().nodename,
        "uid": os.getuid(),
        "sudo_user": os.environ.get("SUDO_USER"),
        "action": action,
        "event": event,
        **fields,
    }
    line = json.dumps(msgspec.to_builtins(entry)) + "\n"
    try:
        file = path()
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Under sudo the folder may be another user's, who could point a link at any file.
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(file, flags, 0o600)
        try:
            _append(descriptor, line.encode())
        finally:
            os.close(descriptor)
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home
        _warn(str(error))


def _append(descriptor: int, line: bytes) -> None:
    """Append the whole line or nothing, on a new line even if a crash has left the last one unfinished."""
    size = os.fstat(descriptor).st_size
    if size and os.pread(descriptor, 1, size - 1) != b"\n":
        line = b"\n" + line
    written = 0
    try:
        while written < len(line):  # a full disk takes a part, and refuses only the next write
            written += os.write(descriptor, line[written:])
    except OSError:
        if written and os.fstat(descriptor).st_size == size + written:  # no other jobtop has added to it
            os.ftruncate(descriptor, size)
        raise


@functools.cache  # once, since auto-GC may act for days
def _warn(cause: str) -> None:
    _log.warning("the audit log was not written: %s", cause)
