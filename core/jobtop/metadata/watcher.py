"""The metadata files of all the watched folders. No method waits for a hung mount."""

import atexit
import os
import threading
import time
from collections.abc import Callable
from itertools import chain
from typing import TypeVar

from jobtop.background import in_time
from jobtop.config import Config
from jobtop.errors import BadInputError
from jobtop.masking import mask_text
from jobtop.metadata import files, liveness
from jobtop.metadata.context import ScanContext
from jobtop.metadata.folder_watch import FolderWatch
from jobtop.metadata.nearby import SEARCH, nearby
from jobtop.metadata.scan import Scanner, most_urgent_first
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import MetadataFile

TIMEOUT = 5.0  # seconds for one read that a person waits for
LOG_LINES, LOG_WIDTH = 100, 500

T = TypeVar("T")


class Watcher:
    def __init__(self, config: Config) -> None:
        self._config = config.metadata
        self._stop = threading.Event()
        self._watches: tuple[FolderWatch, ...] = ()
        self._merged: tuple[list[tuple[MetadataFile, ...]], tuple[MetadataFile, ...]] = [], ()
        for path in self._config.paths:
            self._watch(path)
        atexit.register(self.close)  # a thread that is still inside watchfiles would abort the interpreter

    def files(self, wait: float = 0) -> tuple[MetadataFile, ...]:
        """The files, the most urgent first, as the same tuple while nothing changes.

        `wait` is for the first scan.
        """
        deadline = time.monotonic() + wait
        for watch in self._watches if wait else ():
            watch.wait(deadline)
        parts = [watch.files() for watch in self._watches]
        if parts != self._merged[0]:
            self._merged = parts, most_urgent_first({file.path: file for file in chain(*parts)}.values())
        return self._merged[1]

    def add(self, path: str) -> None:
        """Watch another folder. Raises BadInputError if it cannot be read."""

        def check() -> str:
            root = files.locate(os.path.expanduser(path))
            Scanner(self._config).folders(root)
            return root

        self._watch(_in_time(path, check))

    def log(self, path: str) -> tuple[str, ...]:
        """The last lines of a file's log; none if its format has no log."""

        def read() -> tuple[str, ...]:
            found = Scanner(self._config).read(path, ScanContext(self._config))
            if not found or not (log := found[1].log):
                return ()
            try:
                return tuple(mask_text(line)[:LOG_WIDTH] for line in liveness.log_lines(log, LOG_LINES)[0])
            except (OSError, files.UnreadableError) as error:
                raise BadInputError(f"{log.path}: {files.cause(error)}") from None

        return _in_time(path, read)

    def near(self, processes: tuple[ProcessId, ...]) -> dict[str, tuple[MetadataFile, ...]]:
        """The unfinished files in these processes' working folders, and the watched ones that they own."""
        found, wanted = nearby(processes, self._config), set(processes)
        deadline = time.monotonic() + SEARCH
        for watch in self._watches:
            watch.wait(deadline)
            if owned := tuple(file for file in watch.files() if not wanted.isdisjoint(file.owners)):
                found.setdefault(watch.root, owned)
        return found

    def close(self) -> None:
        atexit.unregister(self.close)
        self._stop.set()
        for watch in self._watches:
            watch.join(1)

    def _watch(self, root: str) -> None:
        if all(watch.root != root for watch in self._watches):
            self._watches += (FolderWatch(root, self._config, self._stop),)


def _in_time(path: str, read: Callable[[], T]) -> T:
    try:
        return in_time(TIMEOUT, read)
    except OSError:
        raise BadInputError(f"{path}: the file system does not answer") from None
