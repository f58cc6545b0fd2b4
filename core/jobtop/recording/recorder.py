"""Records each tick on a thread of its own, so that a slow or full disk never holds up the job."""

import contextlib
import os
import queue
import sqlite3
import threading
from collections.abc import Callable

from jobtop.recording import paths
from jobtop.recording.events import NewActions, NewFindings
from jobtop.recording.format import Note, Origin, has_writer
from jobtop.recording.own_metadata import OwnMetadata
from jobtop.recording.writer import Writer
from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot

MAX_UNSAVED = 600  # samples that may wait for a hung disk or a reader's lock
CLOSE_SECONDS = 10


class Recorder:
    def __init__(self, path: str, origin: Origin, say: Callable[[str], None]) -> None:
        """Open the file. Raises BadInputError or RefusedError; a later failure goes to `say`, once."""
        self.path, self._say = path, say
        self.failed = False
        self._writer = Writer(path, origin)
        self._findings, self._actions = NewFindings(), NewActions()
        self._metadata = OwnMetadata()
        self._ticks: queue.SimpleQueue[tuple[Sample, Snapshot] | Note | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def add(self, sample: Sample, snapshot: Snapshot) -> None:
        if self._ticks.qsize() >= MAX_UNSAVED:
            self._fail("the disk does not answer")
        if not self.failed:
            self._ticks.put((sample, snapshot))

    def note(self, note: Note) -> None:
        if not self.failed:
            self._ticks.put(note)

    def close(self) -> None:
        self._ticks.put(None)
        self._thread.join(CLOSE_SECONDS)
        if self._thread.is_alive():
            self._fail("the disk does not answer")

    def _work(self) -> None:
        _remove_dead_links()
        link = paths.announce(self.path)
        try:
            last = None
            while tick := self._ticks.get():
                if isinstance(tick, Note):
                    self._writer.note(tick)
                else:
                    self._write(*tick)
                    last = tick[0]
                if self._ticks.empty():
                    self._save()
            for note in self._actions.notes(last, self._writer.processes) if last else ():
                self._writer.note(note)
            self._writer.save(closing=not self.failed)
        except sqlite3.Error as error:
            self._fail(str(error))
        finally:
            if link:
                with contextlib.suppress(OSError):
                    link.unlink()
            self._writer.close()

    def _write(self, sample: Sample, snapshot: Snapshot) -> None:
        if sample.attached and sample.metadata:
            sample, snapshot = self._metadata.only(sample, snapshot)
        for note in (*self._actions.notes(sample, self._writer.processes), *self._findings.notes(snapshot)):
            self._writer.note(note)
        self._writer.add(sample, snapshot)

    def _save(self) -> None:
        try:
            self._writer.save()
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or self._writer.unsaved >= MAX_UNSAVED:
                raise

    def _fail(self, reason: str) -> None:
        if not self.failed:
            self.failed = True
            self._say(f"recording to {self.path} has stopped: {reason}")


def _remove_dead_links() -> None:
    """Remove the links of recorders that were killed."""
    for link in paths.announced():
        with contextlib.suppress(OSError):
            if not link.exists():
                link.unlink()
                continue
            with open(os.open(link, os.O_RDONLY | os.O_NONBLOCK), "rb") as recording:
                if not has_writer(recording.fileno()):
                    link.unlink()
