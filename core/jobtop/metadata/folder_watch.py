"""Keeps the verdicts under one folder current. It has its own thread, so a hung mount stops nothing else."""

import contextlib
import os
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from typing import TypeVar

from jobtop.config.metadata import MetadataConfig
from jobtop.errors import BadInputError
from jobtop.metadata import files
from jobtop.metadata.context import HeartbeatTracker, OwnerTracker, ScanContext
from jobtop.metadata.process_index import ProcessIndex
from jobtop.metadata.scan import Scanner, json_safe, unread_folder
from jobtop.metadata.stores import recognition
from jobtop.sample.tick import MetadataFile
from jobtop.text import printable
from jobtop.units import format_duration

RECHECK = 3.0  # seconds between checks of unfinished files, whose verdicts age and whose owners die
POLL = 10.0  # between walks of folders that send no events
SAFETY_WALK = 120.0  # between walks of those that do
REST = 50  # times as long as the work took, which holds a large tree to 2% of a core
HUNG = 20.0  # without one answer from the file system
MAX_WATCHES = 2000  # inotify's limit is shared by all that the user runs, and can be as low as 8,192
MAX_FINISHED = 100  # the newest: thousands would weigh on every snapshot and recording
MAX_ERRORS = 100  # folders that cannot be read, for the same reason

T = TypeVar("T")


class FolderWatch:
    def __init__(self, root: str, config: MetadataConfig, stop: threading.Event) -> None:
        self.root = root
        self._scanned = threading.Event()
        self._config, self._stop = config, stop
        self._scanner, self._owner_tracker, self._heartbeats = (
            Scanner(config),
            OwnerTracker(),
            HeartbeatTracker(),
        )
        self._shown: tuple[MetadataFile, ...] = ()
        self._so_far: tuple[MetadataFile, ...] = ()
        self._hung = (_folder_error(root, f"the file system has not answered for {format_duration(HUNG)}"),)
        self._answered: float | None = time.monotonic()  # None while it is not waiting for one
        self._files: dict[str, MetadataFile] = {}
        self._states: dict[str, tuple[int, int, int]] = {}  # of each file when it was last read
        self._errors: list[MetadataFile] = []
        self._watchable: list[str] = []
        self._polled = True  # some folder sends no events
        self._walked = self._walk_cost = self._rechecked = self._recheck_cost = 0.0
        self._thread = threading.Thread(target=self._run, name="metadata", daemon=True)
        try:
            self._thread.start()
        except RuntimeError:  # the user or the machine is out of tasks
            self._errors = [_folder_error(root, "jobtop could not start a thread to watch it")]
            self._publish()

    def files(self) -> tuple[MetadataFile, ...]:
        """The verdicts, as the same tuple while nothing changes. They are withdrawn if the mount hangs."""
        return self._hung if self._is_hung() else self._shown if self._scanned.is_set() else self._so_far

    def wait(self, deadline: float) -> None:
        """Wait for the first scan. A late one is reported, so that it does not pass for a healthy folder."""
        while not self._scanned.wait(0.05) and not self._is_hung():
            if time.monotonic() > deadline:
                self._so_far = (_folder_error(self.root, "its first search has not finished"),)
                return

    def join(self, seconds: float) -> None:
        if self._answered is None and self._thread.is_alive():
            self._thread.join(seconds)

    def _is_hung(self) -> bool:
        answered = self._answered
        return answered is not None and time.monotonic() - answered > HUNG

    def _run(self) -> None:
        try:
            self._watch()
        except Exception as error:  # noqa: BLE001 (or its last verdicts would stand for ever)
            self._errors = [
                _folder_error(self.root, printable(f"a fault in jobtop ended the watch: {error!r:.200}"))
            ]
            self._files = {}
            self._publish()

    def _watch(self) -> None:
        self._walk()
        # The pause spares a command that prints once from setting up watches.
        while not self._stop.wait(0.5):
            watched, unexplored = self._watchable, True  # something may have come before the watches were set
            with contextlib.closing(self._events(watched)) as events:
                for paths in events:
                    known = paths & self._states.keys()
                    unexplored |= paths != known
                    if self._is_walk_due(unexplored):
                        self._walk()
                        unexplored = False
                    elif changed := known - self._busy_stores():
                        self._judge(changed)
                    if time.monotonic() - self._rechecked > max(RECHECK, REST * self._recheck_cost):
                        self._recheck()
                    # A folder that is deleted and made again has lost its watch.
                    if self._watchable != watched or any(path in watched for path in paths - known):
                        break

    def _busy_stores(self) -> set[str]:
        """The stores with unfinished runs. They are large and often written, so they wait for a recheck."""
        stores = (file for file in self._files.values() if file.format in recognition.FORMATS)
        return {file.path for file in stores if file.verdict != "finished"}

    def _is_walk_due(self, unexplored: bool) -> bool:
        rested = time.monotonic() - self._walked
        if unexplored:
            return rested > REST / 5 * self._walk_cost  # worth 10% of a core while it lasts
        return rested > max(POLL if self._polled else SAFETY_WALK, REST * self._walk_cost)

    def _events(self, folders: list[str]) -> Generator[set[str], None, None]:
        """Yield the metadata files and the folders that have changed, about once a second."""
        if folders:
            import watchfiles

            # Not recursive, or it would go through every data set.
            events = watchfiles.watch(
                *folders,
                watch_filter=None,
                recursive=False,
                debounce=1000,
                step=250,
                rust_timeout=1000,
                yield_on_timeout=True,
                stop_event=self._stop,
                ignore_permission_denied=True,
            )
            # It fails when inotify has no watches left, a folder has gone, or a name is not UTF-8.
            with contextlib.suppress(OSError, RuntimeError, UnicodeError):
                for changes in events:
                    written = {(kind, path.removesuffix("-wal")) for kind, path in changes}
                    yield {
                        path
                        for kind, path in written
                        if self._scanner.walker.fits(path)
                        or path in self._states
                        or recognition.format_of(path)
                        or (kind == watchfiles.Change.added and os.path.isdir(path))
                        or (kind == watchfiles.Change.deleted and path in folders)
                    }
        while not self._stop.wait(1):
            self._polled = True
            yield set()

    def _recheck(self) -> None:
        started = time.thread_time()
        if unfinished := {path for path, file in self._files.items() if _may_change_unseen(file)}:
            self._judge(unfinished)
        self._rechecked, self._recheck_cost = time.monotonic(), time.thread_time() - started

    def _judge(self, paths: set[str]) -> None:
        judged = self._scanner.judge(
            self._paced(paths), ScanContext(self._config, self._owner_tracker, self._heartbeats)
        )
        kept = {
            path: file for path, file in self._files.items() if path in self._states and path not in paths
        }
        self._files = kept | {file.path: file for file in judged}
        self._owner_tracker.keep_only(self._files.keys() | self._states.keys())
        self._heartbeats.forget_old()
        self._publish()

    def _walk(self) -> None:
        """Finds the files, and judges those that are new or have changed."""
        self._answered, started, index = time.monotonic(), time.thread_time(), ProcessIndex()
        states, folders, self._errors = {}, [], []
        try:
            for folder in self._paced(self._scanner.folders(files.locate(os.path.expanduser(self.root)))):
                if not folder.error:
                    folders.append(folder.path)
                elif len(self._errors) < MAX_ERRORS:
                    self._errors.append(_folder_error(folder.path, files.cause(folder.error)))
                for path in self._paced(folder.files):
                    states[path] = _state(path)
        except BadInputError as error:
            self._errors = [_folder_error(self.root, str(error).rpartition(": ")[2])]
        # inotify misses what other machines write, and a watch set on a hung mount would stop every thread.
        self._watchable = [folder for folder in folders[:MAX_WATCHES] if index.is_local(folder)]
        self._polled = not folders or len(self._watchable) < len(folders)
        unread = {path for path, state in states.items() if self._states.get(path) != state}
        self._states = states
        self._walked, self._walk_cost = time.monotonic(), time.thread_time() - started
        self._judge(unread)

    def _paced(self, steps: Iterable[T]) -> Iterator[T]:
        for step in steps:
            if self._stop.is_set():
                return
            self._answered = time.monotonic()
            yield step

    def _publish(self) -> None:
        finished = [path for path, file in self._files.items() if file.verdict == "finished"]
        older = set(sorted(finished, key=self._states.__getitem__)[:-MAX_FINISHED])
        shown = (
            *self._errors,
            *(json_safe(self._files[path]) for path in sorted(self._files.keys() - older)),
        )
        if shown != self._shown:
            self._shown = shown
        self._answered = None
        self._scanned.set()


def _state(path: str) -> tuple[int, int, int]:
    try:
        stat = os.stat(path)
    except OSError:
        return 0, 0, 0
    logged = int((files.modified(f"{path}-wal") or 0) * 1e9)  # where a database may write instead
    return max(stat.st_ctime_ns, logged), stat.st_size, stat.st_ino


def _may_change_unseen(file: MetadataFile) -> bool:
    """Whether its verdict can change while the file does not, as when a released lock is taken again."""
    return file.verdict != "finished" or file.format == "nextflow-lock"


def _folder_error(root: str, cause: str) -> MetadataFile:
    return json_safe(unread_folder(root, cause))
