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


def log(action: str, event: str, **facts: object) -> None:
    """Append a line. A home that cannot be written must not keep anyone from saving a node."""
    entry = {
        "format": FORMAT,
        "time": round(time.time(), 3),
        "host": os.uname().nodename,
        "uid": os.getuid(),
        "sudo_user": os.environ.get("SUDO_USER"),
        "action": action,
        "event": event,
        **facts,
    }
    line = json.dumps(msgspec.to_builtins(entry)) + "\n"
    try:
        file = path()
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Under sudo the folder may be another user's, who could point a link at any file.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(file, flags, 0o600), "wb", buffering=0) as stream:
            stream.write(line.encode())
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home
        _warn(str(error))


@functools.cache  # once, since auto-GC may act for days
def _warn(cause: str) -> None:
    _log.warning("the audit log was not written: %s", cause)
