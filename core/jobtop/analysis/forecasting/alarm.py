"""Decides how much evidence a forecast needs, and keeps one standing through a pause and at the limit."""

import math

from jobtop.analysis.forecasting.buckets import Buckets
from jobtop.analysis.forecasting.high_water import HighWater
from jobtop.analysis.forecasting.projection import Projection
from jobtop.snapshot import Forecast

# How far a rise is carried forward, in multiples of its span.
MAX_REACH = 30.0
ROUGH = 0.05  # standard error of a rate, as a share of it, above which that shrinks in proportion
BRIEF_REACH, START_UP_REACH = 5.0, 1.8  # the second is a multiple of the job's age
START_UP_SHARE = 0.6
BRIEF_SECONDS = 60.0  # a start-up or one phase of a step seldom lasts longer; each minute adds one span
EVEN, EVEN_REACH = 0.01, 10.0  # a rate that is known to 1% reaches far at once: no start-up is that even
FAR_BELOW = 0.6  # share of the limit under which a rise must first last for one of these:
STEADY_SECONDS, UNEVEN_SECONDS = 12.0, 25.0
LOOKBACK = 10  # spans before a brief rise, in which a higher reading makes it one more tooth of a saw

FULL = 0.97  # share of the limit from which a job stops growing because it has to
NEARLY_FULL = 0.9
# Shares of a rise's length for which its forecast outlives it.
MIN_PAUSE, MAX_PAUSE, NEARLY_FULL_PAUSE = 0.02, 0.06, 0.15
MAX_PAUSE_SECONDS = 600.0
SAME_LIMIT = 0.05  # share by which a limit may move and stay the same, as it does with free swap


def reach(rise: Projection, limit: float, watched: float) -> float:
    """The seconds for which the evidence allows a rise to be carried forward."""
    span, unevenness = rise.span, _unevenness(rise)
    if rise.top < FAR_BELOW * limit and span < (STEADY_SECONDS if unevenness <= EVEN else UNEVEN_SECONDS):
        return 0.0
    # A rise that makes up most of the level is the start of a job, however long its limit has been watched.
    age = span if rise.rate * span > START_UP_SHARE * rise.top else watched
    earned = max(
        min(BRIEF_REACH, START_UP_REACH * age / span),
        span / BRIEF_SECONDS,
        EVEN_REACH * (EVEN / unevenness) ** 2,
    )
    return span * min(earned, MAX_REACH / max(1.0, rise.error / ROUGH))


def is_recovery(rise: Projection, history: Buckets, high_water: HighWater) -> bool:
    """Whether a brief, uneven rise only climbs back to where the series was a short while ago."""
    if rise.span >= BRIEF_SECONDS or rise.top >= high_water.mark[1] or _unevenness(rise) <= EVEN:
        return False
    start = rise.at - rise.span
    return any(y > rise.top and start - LOOKBACK * rise.span <= t < start for t, y in history.extremes())


def _unevenness(rise: Projection) -> float:
    return math.hypot(rise.error, rise.disagreement, rise.decay * rise.span, 1e-9)


class Alarm:
    """One forecast, from the first reading at which it is given to the last."""

    def __init__(self, history: Buckets, high_water: HighWater) -> None:
        self._history, self._high_water = history, high_water
        self._began = math.inf  # the start of the rise
        self._renewed = self._limit = self._top = 0.0
        self._forecast: Forecast | None = None
        self._pause: tuple[float, float] | None = None  # when it ends, and the level under which it does
        self.rate: float | None = None  # behind the forecast; None once there is no room left to rise

    def is_for(self, limit: float) -> bool:
        return abs(limit - self._limit) <= SAME_LIMIT * limit

    def renew(self, now: float, limit: float, rise: Projection, forecast: Forecast) -> None:
        self._began, self._renewed = min(self._began, now - rise.span), now
        self._limit, self._top, self.rate = limit, rise.top, rise.rate
        self._forecast, self._pause = forecast, None

    def held(self, now: float) -> Forecast | None:
        """The last forecast, for a reading at which no rise gives one. None if the alarm is over."""
        used = max(bucket.peak[1] for bucket in self._history.scales[0][-2:])
        if used >= FULL * self._limit:
            self._renewed, self._top, self._pause, self.rate = now, used, None, None
            return self._forecast
        self._pause = until, floor = self._pause or self._allowed_pause()
        return self._forecast if now <= until and used >= floor else None

    def _allowed_pause(self) -> tuple[float, float]:
        """A series may wait for a new high twice as long as it has lately, unless what grew is freed."""
        length = self._renewed - self._began
        middle, waited = self._began + length / 2, max(0.0, self._renewed - self._high_water.mark[0])
        usual = 2 * self._high_water.longest_wait(middle) - waited
        seconds = max(MIN_PAUSE * length, min(MAX_PAUSE * length, usual))
        if self._top >= NEARLY_FULL * self._limit:
            seconds = NEARLY_FULL_PAUSE * length
        lows = (y for t, y in self._history.extremes() if middle <= t < self._renewed - length / 20)
        floor = min(min(lows, default=math.inf), NEARLY_FULL * self._top)
        return self._renewed + min(seconds, MAX_PAUSE_SECONDS), floor
