"""Spares the forecasters of limits that stand still or are far off, on a node that has hundreds."""

from collections import deque
from collections.abc import Iterable, Mapping

from jobtop.analysis.forecasting.forecaster import Forecaster
from jobtop.analysis.limits.discover import BareLimit
from jobtop.snapshot import Limit

MANY = 32  # fewer limits cost too little to be worth it
STILL_SECONDS = 30  # a trend can still be found for a while after the last rise
CATCH_UP = 256  # of the readings that it missed, a forecaster is given the latest
PATIENT_SECONDS, PATIENT_SHARE = 20, 0.004  # at that pace, a limit is over an hour away


class LimitForecaster(Forecaster):
    """A forecaster that, among many, searches less often while it has no forecast and its limit is far."""

    def __init__(self) -> None:
        super().__init__()
        self.in_crowd: Limit | None = None  # as it stands now
        self._used_at_search = 0

    def _selection_is_due(self) -> bool:
        used = (self.in_crowd.used or 0) if self.in_crowd else 0
        slack = PATIENT_SHARE * (self.in_crowd.limit - used) if self.in_crowd and not self._alarm else 0
        if abs(used - self._used_at_search) < slack and self._now - self._selected_at < PATIENT_SECONDS:
            return False
        if is_due := super()._selection_is_due():
            self._used_at_search = used
        return is_due


class RestingLimits:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[Limit, float, float]] = {}  # with when it may rest, and was last awake
        self._rising: set[str] = set()
        self._clocks: deque[float] = deque(maxlen=CATCH_UP)

    def awake(
        self, found: list[BareLimit], clock: float, forecasters: Mapping[str, LimitForecaster]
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
            if forecaster := forecasters.get(limit.name):
                forecaster.in_crowd = limit if is_crowded and limit.kind == "cgroup" else None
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
