"""Runs reads that can block forever, so that they stop neither a tick nor jobtop's exit."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
V = TypeVar("V")

STUCK_SECONDS = 0.2  # a healthy read takes well under a millisecond
MAX_THREADS = 64  # each stuck read keeps one, and a hung file system can stop every rank of a job
LEAVING_SECONDS = 1.5  # for calls that were told to stop to clean up


class Background(Generic[K, V]):
    """A queue of reads on one daemon thread. When that thread is stuck, another takes over the rest.

    A read that raises OSError has no result, since processes vanish and deny access all the time.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[tuple[K, Callable[[], V]]] = deque()
        self._unfinished: set[K] = set()
        self._results: dict[K, V] = {}
        self._worker: threading.Thread | None = None
        self._busy_since: float | None = None
        self._threads = 0
        self._closed = False

    def submit(self, key: K, read: Callable[[], V]) -> None:
        """Queue a read, unless one with this key is unfinished. It starts at the next `results`."""
        with self._changed:
            if key not in self._unfinished:
                self._unfinished.add(key)
                self._queue.append((key, read))

    def results(self, wait: float = 0.0) -> dict[K, V]:
        """The results that are new, after waiting at most `wait` seconds for reads that are not stuck."""
        deadline = time.monotonic() + wait
        with self._changed:
            while True:
                now = time.monotonic()
                if self._busy_since is not None and now - self._busy_since >= STUCK_SECONDS:
                    self._worker = self._busy_since = None
                working = self._wake() if self._queue else self._busy_since is not None
                if not working or now >= deadline:
                    break
                self._changed.wait(min(deadline - now, STUCK_SECONDS))
            results, self._results = self._results, {}
        return results

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._queue.clear()
            self._changed.notify_all()

    def _wake(self) -> bool:
        if self._worker is None and self._threads < MAX_THREADS and not self._closed:
            worker = threading.Thread(target=self._work, name="jobtop-read", daemon=True)
            try:
                worker.start()
            except RuntimeError:  # the user or the machine is out of tasks; try again next time
                return False
            self._worker = worker
            self._threads += 1
        self._changed.notify_all()
        return self._worker is not None

    def _work(self) -> None:
        this = threading.current_thread()
        while task := self._next(this):
            key, read = task
            try:
                found = {key: read()}
            except OSError:
                found = {}
            with self._changed:
                self._results |= found
                self._unfinished.discard(key)

    def _next(self, worker: threading.Thread) -> tuple[K, Callable[[], V]] | None:
        with self._changed:
            while self._worker is worker and not self._closed:
                if self._queue:
                    self._busy_since = time.monotonic()
                    return self._queue.popleft()
                self._busy_since = None
                self._changed.notify_all()
                self._changed.wait()
            self._threads -= 1
            return None


def in_time(seconds: float, read: Callable[[], V]) -> V:
    """The result of one read, with a timeout. Raises what the read raises, or TimeoutError."""
    results: list[V] = []
    errors: list[Exception] = []

    def work() -> None:
        try:
            results.append(read())
        except Exception as error:  # noqa: BLE001 (raised again in the caller)
            errors.append(error)

    worker = threading.Thread(target=work, name="jobtop-read", daemon=True)
    with contextlib.suppress(RuntimeError):  # the user or the machine is out of tasks
        worker.start()
        worker.join(seconds)
    if results:
        return results[0]
    raise errors[0] if errors else TimeoutError


def within(seconds: float, read: Callable[[], V]) -> V | None:
    """The result of one read, or None if it fails or times out."""
    try:
        return in_time(seconds, read)
    except OSError:
        return None


def in_parallel(
    work: Callable[[T], V],
    items: Sequence[T],
    at_once: int | None = None,
    stop: threading.Event | None = None,
) -> list[V]:
    """The result of `work` for each item, in their order. Once all have ended, it raises the first error.

    If the caller is interrupted, as by Ctrl-C, it sets `stop` and gives the calls a moment to end.
    """
    left = iter(list(enumerate(items)))
    results: dict[int, V] = {}
    errors: dict[int, Exception] = {}
    endings: list[threading.Event] = []  # before Python 3.13, an interrupted `join` cannot be repeated

    def take(ended: threading.Event) -> None:
        try:
            for number, item in left:
                try:
                    results[number] = work(item)
                except Exception as error:  # noqa: BLE001 (raised again in the caller)
                    errors[number] = error
        finally:
            ended.set()

    try:
        with contextlib.suppress(RuntimeError):  # the user or the machine is out of tasks
            for _ in items[:at_once] if items[1:] or stop else ():
                ended = threading.Event()
                threading.Thread(target=take, args=(ended,), name="jobtop-read", daemon=True).start()
                endings.append(ended)
        if not endings:
            take(threading.Event())
        for ended in endings:
            ended.wait()
    except BaseException:
        if stop:
            stop.set()
            deadline = time.monotonic() + LEAVING_SECONDS
            for ended in endings:
                ended.wait(deadline - time.monotonic())
        raise
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(len(items))]
