"""Takes the readings of one process: counts inside it, and between them, its size."""

import contextlib
import re
import threading
import time
from pathlib import Path

from jobtop.actions.heap.readings import Count, Gap, Readings, Size, Step, Totals
from jobtop.actions.inject.session import PendingError, Session
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import KIB

FOLDER = Path(__file__).parent / "in_job"
MODULE = FOLDER / "__init__.py"
PARTS = ("classes", "native", "frames", "buffers", "kinds", "tree", "walk", "garbage", "count", "calls")

SCHEDULE = (0.27, 0.48, 0.76, 1.0)  # as shares of the time left after the first count; no cycle keeps step
FIRST_COUNT = 4.5  # seconds, after which the first count leaves out the remaining libraries
MIN_CHOSEN = 32 * KIB  # a library's variable that holds less has not been leaking, and is not counted again
POLL = 0.02
TOTALS_EVERY = 0.15
MIN_COUNTS = 3
REST = 0.015  # the job runs for at least this long between two steps
SLOW_TOTALS = 0.03  # malloc goes through all of its free chunks, so where it is slow it is seldom asked
CALL_SECONDS = 10.0  # for a job that has answered once, and is now in a long call
MAX_COUNT_SECONDS = 30.0
MAX_ROWS = 100_000

_FIELD = re.compile(rb"\n(RssAnon|RssShmem|VmSwap|VmRSS|VmData|VmHWM):\s+(\d+)")
_PRIVATE = re.compile(rb"\nPrivate_Dirty:\s+(\d+)")


class StoppedError(Exception):
    """Whoever asked for the census has left."""


def size_of(procfs: Procfs, process: ProcessId) -> Size:
    found = {name: int(kib) << 10 for name, kib in _FIELD.findall(procfs.status(process.pid))}
    if b"VmRSS" not in found:
        raise ProcessLookupError(process.pid)
    parts = [found[name] for name in (b"RssAnon", b"RssShmem", b"VmSwap") if name in found]
    return Size(sum(parts) if parts else found[b"VmRSS"], found.get(b"VmData"), found.get(b"VmHWM"))


def _shared_in_fork(procfs: Procfs, process: ProcessId) -> int | None:
    """The part of a fork's heap that other processes map too. It is slow to read, so only a fork's is."""
    if not procfs.stat(process.pid).forked:
        return None
    try:
        private = _PRIVATE.search(procfs.read(process.pid, "smaps_rollup"))
    except OSError:
        return None
    return size_of(procfs, process).resident - (int(private[1]) << 10) if private else None


class Watch:
    def __init__(self, session: Session, process: ProcessId, seconds: float, stop: threading.Event) -> None:
        self._session, self._process, self._seconds, self._stop = session, process, seconds, stop
        self._procfs = Procfs()
        self._slow_malloc = False
        self._chosen: dict[str, list[str]] | None = None
        self.readings = Readings()
        self.loaded = False

    def run(self) -> None:
        sources = [(FOLDER / f"{name}.py").read_text(encoding="utf-8") for name in PARTS]
        self._session.call("load", sources, answer=type(None))
        self._start, self.loaded = time.monotonic(), True
        self.readings.counts.append(first := self._count())
        self._chosen = {}
        for each in first.variables:
            total = each.rows[-1].total  # the variable's own row is the last
            if (
                each.library
                and each.kind == "global"
                and (total.size + total.gpu >= MIN_CHOSEN or total.graph)
            ):
                self._chosen.setdefault(each.scope, []).append(each.rows[-1].path[0])
        begin, left = self.elapsed, max(self._seconds - self.elapsed, 0.6 * self._seconds)
        for share in SCHEDULE:
            if len(self.readings.counts) < MIN_COUNTS or self.elapsed < begin + left + 0.5:
                self.count_at(begin + share * left)

    def count_at(self, elapsed: float) -> None:
        self._watch_until(self._start + max(elapsed, self.elapsed + self._seconds / 15))
        self.readings.counts.append(self._count())

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def unload(self) -> None:
        with contextlib.suppress(PendingError, RefusedError, ProcessLookupError):
            self._session.call("load", [], answer=type(None), timeout=1.0, last=True)

    def _count(self) -> Count:
        began, rows = time.monotonic(), 0
        step = self._session.call("step", True, self._chosen, answer=Step, timeout=CALL_SECONDS)
        count = Count(time.monotonic())
        while True:
            count.variables += step.variables
            count.garbage = step.garbage or count.garbage
            if step.finished:
                count.complete, count.files = count.complete and step.complete, step.files
                return count
            rows += sum(len(variable.rows) for variable in step.variables)
            if time.monotonic() - began > MAX_COUNT_SECONDS or rows > MAX_ROWS:
                raise PendingError("it has too much to count, or answers too seldom")
            self._wait(REST)
            if self._chosen is None and self.elapsed > max(FIRST_COUNT, self._seconds / 2):
                self._chosen, count.complete = {}, False
            step = self._session.call("step", False, self._chosen, answer=Step, timeout=CALL_SECONDS)

    def _watch_until(self, end: float) -> None:
        gap = Gap(asked := time.monotonic())
        scale = max(1.0, self._seconds / 20)
        shared = _shared_in_fork(self._procfs, self._process)  # a count copies pages too, so only gaps tell
        while True:
            if not gap.totals or time.monotonic() >= asked + TOTALS_EVERY * scale:
                with_malloc = not (self._slow_malloc and gap.totals)
                gap.totals.append(
                    self._session.call("totals", with_malloc, answer=Totals, timeout=CALL_SECONDS)
                )
                self._slow_malloc |= gap.totals[-1].seconds > SLOW_TOTALS
                asked = time.monotonic()
            gap.sizes.append(size_of(self._procfs, self._process))
            if time.monotonic() >= end:
                if shared is not None and (left := _shared_in_fork(self._procfs, self._process)) is not None:
                    gap.copy_rate = (shared - left) / (time.monotonic() - gap.time)
                self.readings.gaps.append(gap)
                return
            self._wait(POLL * scale)

    def _wait(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise StoppedError
