"""Spares the forecasters of limits that stand still, on a node that has hundreds."""

from collections import deque
from collections.abc import Iterable, Mapping

from jobtop.analysis.forecasting.forecaster import Forecaster
from jobtop.analysis.limits.discover import BareLimit
from jobtop.snapshot import Limit

MANY = 32  # fewer limits cost too little to be worth it
STILL_SECONDS = 30  # a trend can still be found for a while after the last rise
CATCH_UP = 256  # of the readings that it missed, a forecaster is given the latest


class RestingLimits:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[Limit, float, float]] = {}  # with when it may rest, and was last awake
        self._rising: set[str] = set()
        self._clocks: deque[float] = deque(maxlen=CATCH_UP)

    def awake(
        self, found: list[BareLimit], clock: float, forecasters: Mapping[str, Forecaster]
    ) -> list[BareLimit]:
        """The limits that need work at this tick. The forecaster of one that has rested catches up first."""
        awake, seen, is_crowded = [], self._seen, len(found) > MANY
        for bare in found:
            limit = bare.limit
            before, rests, fed = seen.get(limit.name) or (None, clock, clock)
            if before is limit or before == limit:
                may_rest = is_crowded and rests < clock and limit.kind in ("cgroup", "shm")
                if may_rest and limit.name not in self._rising:
                    continue
            elif before:
                rests = clock + STILL_SECONDS if before.used != limit.used else rests
            if before and before.used is not None and fed < self._clocks[-1]:
                for missed in (missed for missed in self._clocks if missed > fed):
                    forecasters[limit.name].add(missed, before.used)
            seen[limit.name] = limit, rests, clock
            awake.append(bare)
        if len(seen) > len(found):
            self._seen = {bare.limit.name: seen[bare.limit.name] for bare in found}
        self._clocks.append(clock)
        return awake

    def merged(self, found: list[BareLimit], worked: Iterable[Limit]) -> tuple[Limit, ...]:
        """All the limits, with those that were awake as they have been worked out."""
        by_name = {limit.name: limit for limit in worked}
        self._rising = {name for name, limit in by_name.items() if limit.growth or limit.forecast}
        return tuple([by_name.get(bare.limit.name, bare.limit) for bare in found])
