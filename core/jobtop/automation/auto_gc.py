"""Decides when a job with hooks should collect: as late as is safe, and within a share of wall time."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.actions.gc import NOTHING, GcOutcome, GcRequest
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Process, Snapshot
from jobtop.units import GIB, MINUTE, format_size

NEAR = 0.8  # of a limit; the rest is for what no trend predicts, and for the collection's own work
URGENT = 0.95  # of a limit: from here on, not collecting is the greater risk
MIN_GAIN = 0.01  # of a limit: freeing less puts off nothing
MAX_CREDIT = 10 * MINUTE  # the share of a quiet stretch this long may be spent in a burst
MIN_JOB = 10 * MINUTE  # a younger job may draw the share of this long in advance, rather than die
BURST = GIB  # bytes a second at which a quiet job may start to grow
QUIET_TICK, FASTEST_TICK = 0.2, 0.05  # seconds between ticks for a quiet and a growing job, at least
_RAM = ("host", "cgroup", "slurm", "rlimit", "manual")


class Actor(Protocol):
    """Something that plans and applies actions: a gate or a feed."""

    def plan(self, request: Request[PlanT]) -> PlanT: ...

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT: ...


class _Level(NamedTuple):
    name: str
    used: int
    limit: int
    rate: float

    def reaches(self, share: float, seconds: float) -> bool:
        return self.used + self.rate * seconds >= share * self.limit


class AutoGc:
    """Collects a job's garbage near its limit, on a thread of its own that calls `say` and `done`."""

    def __init__(
        self,
        actor: Actor,
        percent: float,
        say: Callable[[str], None],
        done: Callable[[GcOutcome], None] = lambda outcome: None,
        job: str | None = None,
    ) -> None:
        """With no `job`, every process and limit of a snapshot is the job's."""
        self._actor, self._percent, self._say, self._done, self._job = actor, percent, say, done, job
        self.collections = self.freed = 0
        self.seconds = 0.0
        self._delay = 0.0  # a moving average of the time from asking for a collection to its end
        self._allowed = 0.0  # what `seconds` may have reached by now
        self._clock: float | None = None
        self._tick = self._age = 0.0
        self._lowest: dict[ProcessId, int] = {}  # RSS, since each was last asked
        self._levels: dict[str, _Level] = {}
        self._retry_at: dict[str, float] = {}  # by limit: the usage at which to try again
        self._said: set[str] = set()
        self._collector: threading.Thread | None = None

    def offer(self, snapshot: Snapshot) -> None:
        """Take the latest snapshot, and start a collection if one is due. It never blocks."""
        processes = [p for p in snapshot.processes if self._job in (None, p.job) and p.state != "zombie"]
        self._update_levels(snapshot, {process.pid for process in processes})
        self._lowest = {p.id: min(p.rss, self._lowest.get(p.id, p.rss)) for p in processes}
        if self._collector:
            # Even once it has finished, this snapshot may date from before the collection.
            if not self._collector.is_alive():
                self._collector = None
            return
        level = next(filter(self._is_due, self._levels.values()), None)
        if not level or not processes:
            return
        growers = self._growers(processes, level)
        if not self._may_collect(level, _copies(growers, processes)):
            return
        for process in growers:
            del self._lowest[process.id]
        arguments = (level, [process.id for process in growers])
        self._collector = threading.Thread(target=self._collect, args=arguments, daemon=True)
        self._collector.start()

    def max_wait(self) -> float:
        """Seconds that the next tick can wait, since the job cannot plausibly reach a limit sooner."""
        times: list[float] = [MINUTE]
        for level in self._levels.values():
            headroom = level.limit - level.used
            times.append(max(headroom / BURST, QUIET_TICK))
            if level.rate:
                times.append(max(headroom / (8 * level.rate), FASTEST_TICK))
        return min(times)

    def wait(self, seconds: float) -> None:
        """Wait at most this long for a collection that is under way."""
        if collector := self._collector:
            collector.join(seconds)

    def _update_levels(self, snapshot: Snapshot, pids: set[int]) -> None:
        self._tick = 0.0 if self._clock is None else snapshot.clock - self._clock
        self._clock = snapshot.clock
        self._age += self._tick
        share = self._percent / 100
        self._allowed = min(self._allowed + share * self._tick, self.seconds + share * MAX_CREDIT)
        levels = {}
        for limit in snapshot.limits:
            ours = self._job in (None, limit.job) or limit.kind == "host" or pids.intersection(limit.growing)
            if ours and limit.kind in _RAM and limit.used is not None:
                # The forecast needs more history than a fast job leaves, so the latest rise counts too.
                rate = limit.growth or 0.0
                if (before := self._levels.get(limit.name)) and self._tick > 0:
                    rate = max(rate, (limit.used - before.used) / self._tick, before.rate / 2)
                levels[limit.name] = _Level(limit.name, limit.used, limit.limit, rate)
        self._levels = levels

    def _is_due(self, level: _Level) -> bool:
        """Whether the next tick, and a collection after it, would come too late."""
        if not (level.reaches(NEAR, self._tick + self._delay) or self._is_urgent(level)):
            self._retry_at.pop(level.name, None)
            return False
        return level.used >= self._retry_at.get(level.name, 0)

    def _is_urgent(self, level: _Level) -> bool:
        return level.reaches(URGENT, 2 * (self._tick + self._delay))  # on a busy machine, both may be late

    def _growers(self, processes: Sequence[Process], level: _Level) -> list[Process]:
        """The processes that have grown. The rest have nothing new to free, and would only be slowed."""
        least = MIN_GAIN * level.limit / len(processes)
        grown = [process for process in processes if process.rss - self._lowest[process.id] >= least]
        return grown or [max(processes, key=lambda process: process.rss)]

    def _may_collect(self, level: _Level, copies: int) -> bool:
        if not self._is_urgent(level):
            return self.seconds <= self._allowed and level.used + copies < level.limit
        if self.seconds <= self._allowed + self._percent / 100 * max(MIN_JOB - self._age, 0):
            return True
        self._say_once(
            "share",
            f"the limit is near, but collections have used up their {self._percent:g}% of the job's time; "
            "--gc-percent or gc.auto_percent allows more",
        )
        return False

    def _collect(self, level: _Level, processes: Sequence[ProcessId]) -> None:
        min_gain = max(MIN_GAIN * level.limit, NOTHING)
        # Until a collection helps, each try waits for half of the remaining headroom: a handful in all.
        self._retry_at[level.name] = level.used + max((level.limit - level.used) / 2, min_gain)
        # A job that is starting grows fast enough to be asked far from its limit, even before it has a hook.
        near, asked = level.used >= NEAR * level.limit, time.monotonic()
        try:
            outcome = self._actor.apply(self._actor.plan(GcRequest(tuple(processes), automatic=True)))
        except RefusedError as refusal:
            if near:
                self._say_once("refused", f"the limit is near, and nothing can be collected: {refusal}")
            return
        except BadInputError:  # the job has ended
            return
        self._count(outcome, time.monotonic() - asked)
        self._done(outcome)
        if outcome.freed >= min_gain:
            del self._retry_at[level.name]
        elif near and outcome.outcome == "pending":
            self._say_once("pending", f"the limit is near, and a collection is late: {outcome.summary()}")
        elif near and not any(each.ended for each in outcome.collections):
            self._say_once(
                "futile",
                f"collecting freed {'only ' + format_size(outcome.freed) if outcome.freed else 'nothing'} "
                f"at {format_size(level.used)} of {format_size(level.limit)}, so auto-GC is backing off: "
                "that memory is still referenced, and if it keeps growing it is a leak that GC cannot fix",
            )

    def _count(self, outcome: GcOutcome, waited: float) -> None:
        finished = [collection for collection in outcome.collections if collection.finished]
        if finished:
            seconds = max(collection.seconds for collection in finished)  # they run side by side
            delay = max(seconds, waited)
            self._delay = (self._delay + delay) / 2 if self.collections else delay
            self.collections += 1
            self.seconds += seconds
            self.freed += outcome.freed

    def _say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._say(message)


def _copies(asked: Sequence[Process], job: Sequence[Process]) -> int:
    """The most that collecting can add: it writes to every object, also those shared since a fork.

    PSS would say more exactly, but may be older than the fork.
    """
    by_pid = {process.pid: process for process in job}
    shared: dict[int, int] = {}
    for child in job:
        if (parent := by_pid.get(child.ppid)) and parent.command == child.command:
            for pid in (child.pid, parent.pid):
                shared[pid] = max(shared.get(pid, 0), min(child.rss, parent.rss))
    return sum(shared.get(process.pid, 0) for process in asked)
