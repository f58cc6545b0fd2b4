"""The version of an installed Java or Julia, from its files alone. These reads may block on a file system."""

import os
import re
import stat

from jobtop.sources.linux.procfs import read_file

_JAVA_VERSION = re.compile(r'^JAVA_VERSION="([\w.+-]+)"', re.MULTILINE)
_JULIA_LIBRARY = re.compile(r"libjulia\.so\.(\d+\.\d+(?:\.\d+)?)")


def java_version(home: str) -> str | None:
    release = _JAVA_VERSION.search(small_file(f"{home}/release"))
    return release[1] if release else None


def julia_version(home: str) -> str | None:
    try:
        found = filter(None, map(_JULIA_LIBRARY.fullmatch, os.listdir(f"{home}/lib")))
    except OSError:
        return None
    return max((library[1] for library in found), key=len, default=None)


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]{1,9}", version)))


def small_file(path: str) -> str:
    """The text of a regular file, or "" for anything else. A pipe under that name would never end."""
    try:
        return read_file(path).decode(errors="replace") if stat.S_ISREG(os.lstat(path).st_mode) else ""
    except OSError:
        return ""
