"""Sends a job its checkpoint signal once, before a limit ends it."""

import math
import threading
from collections.abc import Callable, Iterator

from jobtop.actions.save import SaveRequest
from jobtop.automation.auto_gc import Actor
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Limit, Snapshot, time_left
from jobtop.text import signal_name
from jobtop.units import MINUTE, format_duration

FULL = 0.9  # of a limit: erratic jobs have poor forecasts, so this much is reason enough
NEAR = 0.8  # of a limit: from here on, even a young forecast counts
HALF = 0.5  # below this share a job is clear of its limit, whatever the forecast says
RISEN = 0.01  # of /dev/shm: what others left there before the job began says nothing about the job
FAST_TICK = 0.2  # seconds between ticks while a few more like the last would fill a limit
FIRST_RETRY, MAX_RETRY = 1.0, MINUTE
_SHARED = ("host", "gpu")  # others fill these too, so they count only if this job grows in them
_NAMES = {
    "host": "the machine's RAM",
    "gpu": "a GPU's memory",
    "shm": "/dev/shm",
    "files": "its limit on open files",
    "tasks": "its limit on threads",
}


class AutoSave:
    """Watches the snapshots of one job, and signals it from a thread of its own that calls `say`."""

    def __init__(self, actor: Actor, signal: int, before: float, say: Callable[[str], None]) -> None:
        self._actor, self._signal, self._before, self._say = actor, signal, before, say
        self.sent = False
        self._forecast_since: dict[str, float] = {}  # by limit
        self._used: dict[str, int] = {}
        self._lowest: dict[str, int] = {}
        self._rushing = False
        self._clock: float | None = None
        self._tick = 0.0  # what is due before the next tick is due now
        self._retry_at, self._retry_gap = 0.0, 0.0
        self._sender: threading.Thread | None = None

    def offer(self, snapshot: Snapshot) -> None:
        """Take the latest snapshot, and start sending if the signal is due. It never blocks."""
        if self.sent or (self._sender and self._sender.is_alive()):
            return
        self._follow(snapshot)
        reason = next(self._reasons(snapshot), None)
        if reason and snapshot.clock >= self._retry_at:
            first = not self._retry_gap
            self._retry_gap = min(max(2 * self._retry_gap, FIRST_RETRY), MAX_RETRY)
            self._retry_at = snapshot.clock + self._retry_gap
            arguments = (tuple(process.id for process in snapshot.processes), reason, first)
            self._sender = threading.Thread(target=self._send, args=arguments, daemon=True)
            try:
                self._sender.start()
            except RuntimeError:  # the job has used up its threads, which is when the signal is most needed
                self._send(*arguments)

    def max_wait(self) -> float:
        """Seconds that the next tick can wait."""
        return FAST_TICK if self._rushing and not self.sent else math.inf

    def wait(self, seconds: float) -> None:
        """Wait at most this long for a signal that is being sent."""
        if self._sender and self._sender.is_alive():
            self._sender.join(seconds)

    def _follow(self, snapshot: Snapshot) -> None:
        now, since, before = snapshot.clock, self._forecast_since, self._used
        self._clock, self._tick = now, now - (self._clock or now)
        self._forecast_since = {x.name: since.get(x.name, now) for x in snapshot.limits if x.forecast}
        self._used = {limit.name: limit.used for limit in snapshot.limits if limit.used is not None}
        self._lowest = {name: min(used, self._lowest.get(name, used)) for name, used in self._used.items()}
        ticks = 50 if self._rushing else 10
        self._rushing = any(
            limit.used + ticks * (limit.used - before.get(limit.name, limit.used)) >= limit.limit
            for limit in snapshot.limits
            if limit.used is not None
        )

    def _reasons(self, snapshot: Snapshot) -> Iterator[str]:
        for limit in snapshot.limits:
            if reason := self._reason(limit, snapshot.clock):
                yield reason
        for job in snapshot.jobs:
            left, age = time_left(job, snapshot), snapshot.clock - job.start_time
            # A time limit shorter than the margin would otherwise stop the job as it starts.
            if left is not None and left - self._tick <= min(self._before, age):
                yield f"its time limit ends it in {format_duration(left)}"

    def _reason(self, limit: Limit, now: float) -> str | None:
        if limit.used is None or (limit.kind in _SHARED and not limit.growing):
            return None
        if limit.kind == "shm" and limit.used - self._lowest[limit.name] < RISEN * limit.limit:
            return None
        share, forecast = limit.used / limit.limit, limit.forecast
        name = f"{share:.0%} of {_NAMES.get(limit.kind, 'its memory limit')} is in use"
        if forecast and forecast.earliest - self._tick <= self._before:
            # Loading a model looks like a leak while it lasts, so a short rise counts only near the limit.
            has_lasted = now - self._forecast_since[limit.name] >= self._before / 2
            if share >= (HALF if has_lasted else NEAR):
                return f"{name}, and at this rate the rest could go in {format_duration(forecast.earliest)}"
        # A full GPU is normal: its allocator keeps what it once took.
        return name if share >= FULL and limit.kind != "gpu" else None

    def _send(self, processes: tuple[ProcessId, ...], reason: str, first: bool) -> None:
        try:
            plan = self._actor.plan(SaveRequest(processes, self._signal, reason))
            outcome = self._actor.apply(plan)
        except RefusedError as refusal:  # a job that is still starting may yet install its handler
            if first:
                name = signal_name(self._signal)
                self._say(f"warning: {name} is due, because {reason}, but {refusal}. jobtop will try again.")
            return
        except BadInputError:  # the job has ended
            return
        self.sent = True
        missed = map(str, (*plan.skipped, *outcome.failed))
        for line in (f"checkpoint signal: {outcome.summary()}", *missed, *plan.notes):
            self._say(line)
