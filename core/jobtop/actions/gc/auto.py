"""Decides when a job with hooks should collect: as late as is safe, and within a share of wall time."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from jobtop.actions.gc import NOTHING, GcOutcome, GcRequest
from jobtop.actions.steps import OutcomeT, Plan, PlanT, Request
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample import ProcessId
from jobtop.snapshot import Snapshot
from jobtop.units import GIB, MINUTE, format_size

NEAR = 0.8  # of a limit; the rest is for what no trend predicts, and for the collection's own work
LITTLE = 0.01  # of a limit: freeing less puts off nothing
SAVED_UP = 10 * MINUTE  # the share of a quiet stretch this long may be spent in a burst
BURST = GIB  # bytes a second at which a quiet job may start to grow
FASTEST_TICK = 0.2
_RAM = ("host", "cgroup", "slurm", "rlimit", "manual")


class Actor(Protocol):
    """A gate or a feed."""

    def plan(self, request: Request[PlanT]) -> PlanT: ...

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT: ...


class _Level(NamedTuple):
    name: str
    used: int
    limit: int
    rate: float


class AutoGc:
    """`offer` never blocks: a collection runs on a thread of its own, which calls `say` and `done`."""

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
        self._cost = 0.0  # a moving average of how long a collection takes
        self._allowed = 0.0  # what `seconds` may have reached by now
        self._clock: float | None = None
        self._tick = 0.0
        self._levels: dict[str, _Level] = {}
        self._retry_at: dict[str, float] = {}  # by limit: the usage at which to try again
        self._said: set[str] = set()
        self._collector: threading.Thread | None = None

    def offer(self, snapshot: Snapshot) -> None:
        processes = [p for p in snapshot.processes if self._job in (None, p.job) and p.state != "zombie"]
        self._follow(snapshot, {process.pid for process in processes})
        if self._collector:
            # Even once it has finished, this snapshot may date from before the collection.
            if not self._collector.is_alive():
                self._collector = None
            return
        level = next(filter(self._is_due, self._levels.values()), None)
        if not level or not processes:
            return
        if self.seconds > self._allowed:
            self._once(
                "share",
                f"the limit is near, but collecting again so soon would take more than {self._percent:g}% "
                "of the job's time; --gc-percent or gc.auto_percent allows more",
            )
            return
        arguments = (level, [process.id for process in processes])
        self._collector = threading.Thread(target=self._collect, args=arguments, daemon=True)
        self._collector.start()

    def next_look(self) -> float:
        """Seconds for which the job cannot plausibly reach a limit."""
        times = ((each.limit - each.used) / max(3 * each.rate, BURST) for each in self._levels.values())
        return max(min(times, default=MINUTE), FASTEST_TICK)

    def wait(self, seconds: float) -> None:
        """For a collection that is under way."""
        if collector := self._collector:
            collector.join(seconds)

    def _follow(self, snapshot: Snapshot, pids: set[int]) -> None:
        self._tick = 0.0 if self._clock is None else snapshot.clock - self._clock
        self._clock = snapshot.clock
        share = self._percent / 100
        self._allowed = min(self._allowed + share * self._tick, self.seconds + share * SAVED_UP)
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
        """Whether the next look, and a collection after it, would come too late."""
        if level.used + level.rate * (self._tick + self._cost) < NEAR * level.limit:
            self._retry_at.pop(level.name, None)
            return False
        return level.used >= self._retry_at.get(level.name, 0)

    def _collect(self, level: _Level, processes: Sequence[ProcessId]) -> None:
        little = max(LITTLE * level.limit, NOTHING)
        # Until a collection helps, each try waits for half of the room that is left: a handful in all.
        self._retry_at[level.name] = level.used + max((level.limit - level.used) / 2, little)
        try:
            outcome = self._actor.apply(self._actor.plan(GcRequest(tuple(processes), automatic=True)))
        except RefusedError as refusal:
            self._once("refused", f"the limit is near, and nothing can be collected: {refusal}")
            return
        except BadInputError:  # the job has ended
            return
        self._count(outcome)
        self._done(outcome)
        if outcome.freed >= little:
            del self._retry_at[level.name]
        elif outcome.outcome == "pending":
            self._once("pending", f"the limit is near, and a collection is late: {outcome.summary()}")
        elif not any(collection.ended for collection in outcome.collections):
            self._once(
                "futile",
                f"collecting freed {'only ' + format_size(outcome.freed) if outcome.freed else 'nothing'} "
                f"at {format_size(level.used)} of {format_size(level.limit)}, so auto-GC is backing off: "
                "that memory is still referenced, and if it keeps growing it is a leak that GC cannot fix",
            )

    def _count(self, outcome: GcOutcome) -> None:
        finished = [collection for collection in outcome.collections if collection.finished]
        if finished:
            seconds = max(collection.seconds for collection in finished)  # they run side by side
            self._cost = (self._cost + seconds) / 2 if self.collections else seconds
            self.collections += 1
            self.seconds += seconds
            self.freed += outcome.freed

    def _once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._say(message)
