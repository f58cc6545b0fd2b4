"""Takes the readings of one process: counts inside it, and between them, its size."""

import contextlib
import re
import threading
import time
from pathlib import Path

from jobtop.actions.heap.readings import Count, Gap, Readings, Size, Step, Totals
from jobtop.actions.inject.session import PendingError, Session
from jobtop.errors import RefusedError
from jobtop.sample import ProcessId
from jobtop.sources.linux.procfs import Procfs

FOLDER = Path(__file__).parent / "in_job"
MODULE = FOLDER / "__init__.py"
PARTS = ("classes", "native", "frames", "buffers", "kinds", "tree", "walk", "garbage", "look")

# When to count, as shares of the time, and whether in libraries too. No cycle keeps step with uneven times.
SCHEDULE = ((0.0, True), (0.28, False), (0.49, True), (0.73, False), (1.0, True))
POLL = 0.02
TOTALS_EVERY = 0.15
REST = 0.02  # the job runs for at least this long between two steps
SLOW_TOTALS = 0.03  # malloc goes through all of its free chunks, so where it is slow it is seldom asked
MAX_COUNT_SECONDS = 30.0
MAX_ROWS = 100_000

_FIELD = re.compile(rb"\n(RssAnon|RssShmem|VmSwap|VmRSS|VmData|VmHWM):\s+(\d+)")


class StoppedError(Exception):
    """Whoever asked for the census has left."""


def size_of(procfs: Procfs, process: ProcessId) -> Size:
    found = {name: int(kib) << 10 for name, kib in _FIELD.findall(procfs.status(process.pid))}
    if b"VmRSS" not in found:
        raise ProcessLookupError(process.pid)
    parts = [found[name] for name in (b"RssAnon", b"RssShmem", b"VmSwap") if name in found]
    return Size(sum(parts) if parts else found[b"VmRSS"], found.get(b"VmData"), found.get(b"VmHWM"))


class Watch:
    def __init__(self, session: Session, process: ProcessId, seconds: float, stop: threading.Event) -> None:
        self._session, self._process, self._seconds, self._stop = session, process, seconds, stop
        self._procfs = Procfs()
        self._slow_malloc = False
        self.readings = Readings()

    def run(self) -> None:
        sources = [(FOLDER / f"{name}.py").read_text(encoding="utf-8") for name in PARTS]
        self._session.call("load", sources, answer=type(None))
        self._start = time.monotonic()
        for share, libraries in SCHEDULE:
            # Where counts are slow, those that leave out the libraries give way to the rest.
            if libraries or time.monotonic() < self._start + (share + 0.1) * self._seconds:
                self.count_at(share, libraries)

    def count_at(self, share: float, libraries: bool) -> None:
        if self.readings.counts:
            shortest = time.monotonic() + self._seconds / 15
            self._watch_until(max(self._start + share * self._seconds, shortest))
        self.readings.counts.append(self._count(libraries))

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def unload(self) -> None:
        with contextlib.suppress(PendingError, RefusedError, ProcessLookupError):
            self._session.call("load", [], answer=type(None), timeout=1.0, last=True)

    def _count(self, libraries: bool) -> Count:
        began, rows = time.monotonic(), 0
        step = self._session.call("step", True, libraries, answer=Step)
        count = Count(time.monotonic(), libraries)
        while True:
            count.variables += step.variables
            count.garbage = step.garbage or count.garbage
            if step.finished:
                count.complete, count.files = step.complete, step.files
                return count
            rows += sum(len(variable.rows) for variable in step.variables)
            if time.monotonic() - began > MAX_COUNT_SECONDS or rows > MAX_ROWS:
                raise PendingError("it has too much to count, or answers too seldom")
            self._wait(REST)
            step = self._session.call("step", False, libraries, answer=Step)

    def _watch_until(self, end: float) -> None:
        gap = Gap(asked := time.monotonic())
        scale = max(1.0, self._seconds / 20)
        while True:
            if not gap.totals or time.monotonic() >= asked + TOTALS_EVERY * scale:
                with_malloc = not (self._slow_malloc and gap.totals)
                gap.totals.append(self._session.call("totals", with_malloc, answer=Totals))
                self._slow_malloc |= gap.totals[-1].seconds > SLOW_TOTALS
                asked = time.monotonic()
            gap.sizes.append(size_of(self._procfs, self._process))
            if time.monotonic() >= end:
                self.readings.gaps.append(gap)
                return
            self._wait(POLL * scale)

    def _wait(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise StoppedError
