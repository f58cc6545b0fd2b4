"""The interface of a metadata format, and the result of reading a file with one."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from jobtop.metadata.context import ScanContext
from jobtop.metadata.document import Key, Scalar
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import Verdict


class Edit(NamedTuple):
    """What a reset does to one file."""

    path: str
    values: Mapping[Key, Scalar] | None  # None moves the file aside
    lock: str | None = None  # the file that its tool locks while it writes


class Log(NamedTuple):
    path: str
    within: str  # a link that leads out of this folder is not followed
    uid: int | None = None  # whose it must be


class Judgement(NamedTuple):
    verdict: Verdict
    evidence: tuple[str, ...]  # the deciding fact first
    owners: tuple[ProcessId, ...] = ()  # the processes here that run, or ran, the job


class Reading(NamedTuple):
    judgement: Judgement
    edits: tuple[Edit, ...] = ()  # the file's own comes first
    log: Log | None = None
    advice: tuple[str, ...] = ()  # what someone who resets it should know
    unread: bool = False  # the file was denied, or its file system failed


class Format:
    """One kind of metadata file: a glob that finds it, and a function that reads and judges it.

    `read` returns None for a file that turns out to be something else, and may raise OSError or
    UnreadableError. Given a folder and its names, `bulk` returns those that are not worth entering.
    """

    def __init__(
        self,
        name: str,
        glob: str,
        read: Callable[[str, ScanContext], Reading | None],
        bulk: Callable[[str, Collection[str]], Iterable[str]] = lambda folder, names: (),
    ) -> None:
        self.name, self.read, self.bulk = name, read, bulk
        *self._folders, self.file_glob = glob.removeprefix("./").split("/")
        self._file = re.compile(fnmatch.translate(self.file_glob))

    def matches(self, path: str) -> bool:
        """Whether the glob matches the end of the path."""
        folder, _, name = path.rpartition("/")
        return bool(self._file.match(name)) and _ends_like(folder.split("/"), self._folders)


def _ends_like(folders: list[str], globs: list[str]) -> bool:
    if not globs:
        return True
    if globs[-1] == "**":
        return any(_ends_like(folders[:end], globs[:-1]) for end in range(len(folders), -1, -1))
    return (
        bool(folders) and fnmatch.fnmatchcase(folders[-1], globs[-1]) and _ends_like(folders[:-1], globs[:-1])
    )
