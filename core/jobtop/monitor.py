"""The public class for watching this machine from Python."""

import math
import time
from types import TracebackType

from jobtop import config
from jobtop.errors import BadInputError
from jobtop.live import LiveFeed, Scope
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Snapshot
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import parse_size

MIN_GAP = 0.1  # seconds between samples; less would make CPU% mere noise


class Monitor:
    """Watches every process, or one and its descendants. It never changes anything.

    `attach` is a pid, or the `id` of a process in a snapshot, which no later owner of its pid matches.
    `limit` is a memory limit for the attached tree, in bytes or like "64G". Bad input raises ValueError.
    """

    def __init__(
        self,
        attach: int | tuple[int, float] | None = None,
        *,
        limit: int | str | None = None,
        user: str | None = None,
    ) -> None:
        size = parse_size(limit) if isinstance(limit, str) else limit
        if size is not None and not 1 <= size < math.inf:
            raise BadInputError(f"{limit!r} is no limit; it must be more than 0")
        if not isinstance(user, str | None):
            raise BadInputError(f"user must be a name as a str, not {user!r}")
        self._feed = LiveFeed(config.load(), Scope(_find(attach), size and int(size), user), backfill=True)
        self._feed.start()
        self._sampled: float | None = None
        self._closed = False

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def snapshot(self) -> Snapshot:
        """Sample now. Forecasts build on earlier calls, and the first takes half a second to measure CPU%."""
        if self._closed:
            raise ValueError("this monitor is closed")
        if self._sampled is None:
            snapshot = self._feed.settled()
        else:
            time.sleep(max(0.0, self._sampled + MIN_GAP - time.monotonic()))
            snapshot = self._feed.tick()
        self._sampled = time.monotonic()
        return snapshot

    def close(self) -> None:
        self._closed = True
        self._feed.close()


def _find(attach: object) -> ProcessId | None:
    match attach:
        case None:
            return None
        case int(pid):
            return Procfs().find(pid)
        case (int(pid), float(start_time)):
            return Procfs().find(pid, start_time)
    raise BadInputError(f"attach must be a pid as an int, or a process's id, not {attach!r}")
