"""The environment that a process was started with. It holds secrets, so no sample keeps it."""

import os

from jobtop.sources.linux.procfs import Procfs


def environment_of(procfs: Procfs, pid: int) -> dict[str, str]:
    """May block, and raises OSError."""
    return _read(f"{procfs.root}/{pid}/environ")


def own_environment() -> dict[str, str]:
    """As jobtop was given it: under the C locale, Python has since changed LC_CTYPE."""
    try:
        return _read("/proc/self/environ")
    except OSError:  # a Python that has been given capabilities may not read its own
        return dict(os.environ)


def _read(path: str) -> dict[str, str]:
    with open(path, "rb") as file:
        entries = os.fsdecode(file.read()).split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
