"""Reads, off the tick, the stacks of the few processes that the analysis suspects of hanging."""

import contextlib
import threading
import time
from collections.abc import Set

from msgspec.structs import replace

from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import ProcessStacks, Thread

LOOKS, LOOK_SECONDS = 3, 0.4
EARLY_PART, LATE_PART = 0.1, 0.5  # of `stall_after`, between two readings of one process
EARLY_READINGS = 7  # enough to last until the finding; after that it is only kept up to date
WAIT_SECONDS = 10
MAX_THREADS, MAX_CALLS = 8, 8


class StackReader:
    def __init__(self, stall_after: float) -> None:
        self._stall_after = stall_after
        self._stacks: tuple[ProcessStacks, ...] = ()
        self._due: dict[ProcessId, tuple[float, int]] = {}  # with the number of readings so far
        self._worker: threading.Thread | None = None
        self._fresh: tuple[ProcessStacks, ...] = ()

    def read(self, wanted: Set[ProcessId], wait: bool) -> tuple[ProcessStacks, ...]:
        """The latest stacks of these processes. They are the same object until they change."""
        if not (wanted or self._due):
            return self._stacks
        self._collect(wait)
        if not self._worker:
            self._start(wanted)
            self._collect(wait)
        if any(read.process not in wanted for read in self._stacks):
            self._stacks = tuple(read for read in self._stacks if read.process in wanted)
        return self._stacks

    def _start(self, wanted: Set[ProcessId]) -> None:
        now = time.monotonic()
        self._due = {process: self._due.get(process, (now, 0)) for process in wanted}
        if not (due := sorted(process for process in wanted if self._due[process][0] <= now)):
            return
        for process in due:
            count = self._due[process][1] + 1
            part = EARLY_PART if count < EARLY_READINGS else LATE_PART
            self._due[process] = now + part * self._stall_after, count
        with contextlib.suppress(RuntimeError):  # the user or the machine is out of tasks
            (
                worker := threading.Thread(target=self._work, args=(due,), name="jobtop-read", daemon=True)
            ).start()
            self._worker = worker

    def _work(self, processes: list[ProcessId]) -> None:
        from jobtop.sources.process.stacks import read_stacks

        self._fresh = tuple(map(_trimmed, read_stacks(processes, LOOK_SECONDS, looks=LOOKS)))

    def _collect(self, wait: bool) -> None:
        if self._worker:
            self._worker.join(WAIT_SECONDS if wait else 0)
            if not self._worker.is_alive():
                self._stacks = tuple({read.process: read for read in (*self._stacks, *self._fresh)}.values())
                self._worker, self._fresh = None, ()


def _trimmed(read: ProcessStacks) -> ProcessStacks:
    """The threads and frames that tell where a process waits. Every sample of a recording repeats them."""
    telling = [
        thread
        for thread in read.threads
        if thread.main or thread.wait in {"poll", "connection"} or not all(f.library for f in thread.frames)
    ]
    return replace(read, threads=tuple(map(_with_few_frames, telling[:MAX_THREADS])))


def _with_few_frames(thread: Thread) -> Thread:
    own = [number for number, frame in enumerate(thread.frames) if not frame.library]
    kept = {*range(min([MAX_CALLS, *own])), *own[:2], *own[-1:], *(number - 1 for number in own[:1])}
    return replace(
        thread, frames=tuple(frame for number, frame in enumerate(thread.frames) if number in kept)
    )
