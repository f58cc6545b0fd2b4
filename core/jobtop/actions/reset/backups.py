"""Where a backup is kept. This is a stored format, so it never changes.

A backup is an exact copy beside its file. Its name holds the digest of what the reset wrote, so one
rename stores both the original and the proof that nothing has been written since.
"""

import hashlib
import os

MOVED_ASIDE = "removed"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def prefix(path: str, record: str) -> str:
    """The start of a backup's name.

    A file that records share, like TAO's `metadata.json`, has one for each.
    """
    name = os.path.basename(path)
    return f".{name}.jobtop-" if path == record else f".{name}.{os.path.basename(record)}.jobtop-"


def backup_of(path: str, record: str, written: bytes | None) -> str:
    """The path of a backup. It is hidden, and has a suffix that no tool lists as a job."""
    mark = MOVED_ASIDE if written is None else digest(written)
    return os.path.join(folder_for(path), f"{prefix(path, record)}{mark}.bak")


def folder_for(path: str) -> str:
    """The folder of a file's backup: its own, except that filelock allows no other file among its claims."""
    folder = os.path.dirname(path)
    return os.path.dirname(os.path.dirname(folder)) if folder.endswith(".filelock/claims") else folder
