"""Says which metadata files and folders could not be read, so that none passes for a healthy one."""

from collections.abc import Iterable

from jobtop.sample import MetadataFile


def not_read(files: Iterable[MetadataFile]) -> str | None:
    """One line that names the first of them, or None if all were read."""
    if not (unread := [file for file in files if file.unread]):
        return None
    more = f" (and {len(unread) - 1:,} more)" if unread[1:] else ""
    return f"could not read {unread[0].path}: {unread[0].evidence[0]}{more}"
