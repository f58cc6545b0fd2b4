"""Forecasts when a series will reach a limit. docs/dev/forecasts.md explains the method."""

import math
from collections.abc import Iterator

import msgspec

from jobtop.analysis.forecasting.alarm import EVEN, Alarm, is_recovery, reach
from jobtop.analysis.forecasting.buckets import Buckets
from jobtop.analysis.forecasting.high_water import HighWater
from jobtop.analysis.forecasting.projection import OVERTAKEN, Projection, TrendSelector
from jobtop.snapshot import Forecast

MIN_STEP = 1e-3  # seconds; readings closer than this are repeats
MAX_STEP = 1e7  # seconds; a longer gap counts as this long, which keeps the sums precise
MAX_AMOUNT = 2**64
SELECT_SECONDS = 1.9  # between searches for a trend, so every second tick; a young series gets more
RESELECT_SHARE = (
    0.02  # share by which the evidence must grow for a new search, while readings are as foreseen
)
HYSTERESIS = 1.25  # how much further a forecast may reach to stay than to appear, so that it does not flicker
SETTLING = 0.05  # share of the span, or of the time left, over which a new estimate is phased in
ERRORS = 4.0  # standard errors in the range: twice the usual two, since the best of many fits flatters
UNBOUNDED = math.log(10)  # a time that is not known within a factor of 10 has no latest
DRIFT = 0.08  # share by which even a steady rate is taken to change over one more span
# The most that a range is widened to. Real leaks slow down far more often than they speed up.
SOONER, LATER = 1.2, 2.0


class _Shown(msgspec.Struct, frozen=True, gc=False):
    """The forecast that was last returned, from which the next one counts down."""

    at: float
    limit: float
    seconds: float
    reach: float


class Forecaster:
    """Follows the peaks of one series, in bounded space, and says when they will reach a limit.

    The series counts anything whole: bytes, open files or threads.
    """

    def __init__(self) -> None:
        self._history = Buckets()
        self._selector = TrendSelector(self._history)
        self._clock: float | None = None  # the caller's, at the last reading
        self._now = 0.0  # our own, which starts at zero and never goes back
        self._selected_at = 0.0
        self._projection: Projection | None = None
        self._is_recovery = False
        self._high_water = HighWater()
        self._mark_projection: Projection | None = None
        self._shown: _Shown | None = None
        self._alarm: Alarm | None = None
        self._asked_at: float | None = None

    def add(self, seconds: float, used: float) -> None:
        """Note that `used` was in use at time `seconds`, on a clock with any origin.

        A reading is ignored if it is NaN, infinite or negative, or repeats the time of the last one. So is
        one whose time is earlier: the clock is taken to have been set back, and later ones count from it.
        """
        if not (0 <= used <= MAX_AMOUNT and math.isfinite(seconds)):
            return
        if self._clock is not None:
            step = seconds - self._clock
            if step < MIN_STEP:
                self._clock = min(self._clock, seconds)
                return
            self._now += min(step, MAX_STEP)
        self._clock = seconds
        reading = self._now, float(round(used))  # whole, so that no rate is too small to divide by
        self._history.add(reading)
        self._high_water.add(reading)

    def growth(self) -> float | None:
        """The amount a second by which the peaks lastingly rise, or None when they do not."""
        self._select()
        if rise := self._projection or self._mark_projection:
            return rise.rate
        return self._alarm.rate if self._alarm and self._asked_at == self._now else None

    def forecast(self, limit: float) -> Forecast | None:
        """Seconds from the last reading until the peaks reach `limit`, if they keep their rate.

        None if they do not rise, level off under the limit, or are too far from it for the evidence so far.
        Asked again soon about much the same limit, it counts down and phases any correction in. It then
        also keeps a forecast through a pause in the rise, and for as long as the series stays at the limit.
        """
        if not 0 <= limit <= MAX_AMOUNT:
            return None
        self._select()
        alarm = self._alarm if self._alarm and self._alarm.is_for(limit) else None
        shown, self._shown, self._asked_at = self._shown, None, self._now
        for rise in self._rises(stands=alarm is not None):
            if forecast := self._estimate(rise, limit, shown, HYSTERESIS if alarm else 1.0):
                self._alarm = alarm or Alarm(self._history, self._high_water)
                self._alarm.renew(self._now, limit, rise, forecast)
                return forecast
        held = alarm.held(self._now) if alarm else None
        self._alarm = alarm if held else None
        return held

    def _rises(self, stands: bool) -> Iterator[Projection]:
        """The trend, then the high-water mark, unless a much faster trend has overtaken that.

        A leak that slows down looks for a while like one that levels off. So the mark may keep up a forecast
        that `stands`, but it may raise one against the trend only if that is ragged.
        """
        trend, mark = None if self._is_recovery else self._projection, self._mark_projection
        if trend:
            yield trend
        if mark and (not trend or ((stands or trend.error > EVEN) and trend.rate < OVERTAKEN * mark.rate)):
            yield mark

    def _estimate(
        self, rise: Projection, limit: float, shown: _Shown | None, hysteresis: float
    ) -> Forecast | None:
        risen = rise.rate * (self._now - rise.at)
        # A fit can run ahead of the readings, but may claim only half of the headroom that they leave.
        headroom = max(0.0, limit - rise.level - risen, (limit - rise.top - risen) / 2)
        if shown and (abs(limit - shown.limit) > SETTLING * headroom or self._now - shown.at > rise.span / 4):
            shown = None
        if headroom > hysteresis * rise.ceiling:
            return None
        forecast = _project(rise, headroom)
        furthest = max(reach(rise, limit, self._now), shown.reach if shown else 0.0)
        if forecast.seconds > hysteresis * furthest:
            return None
        if shown:
            forecast = _smoothed(forecast, shown.seconds, self._now - shown.at, rise.span)
        self._shown = _Shown(self._now, limit, forecast.seconds, furthest)
        return _widened(forecast)

    def _select(self) -> None:
        if self._selection_is_due():
            self._selected_at = self._now
            self._projection = rise = self._selector.select(self._now)
            self._mark_projection = self._high_water.project(self._now)
            self._is_recovery = rise is not None and is_recovery(rise, self._history, self._high_water)
        if self._projection:
            before, last = self._history.scales[0][-2:]
            if before.peak[1] < self._projection.floor > last.peak[1]:
                self._projection = self._mark_projection = None

    def _selection_is_due(self) -> bool:
        elapsed, projection = self._now - self._selected_at, self._projection
        if projection and elapsed < RESELECT_SHARE * projection.span:
            used = self._history.scales[0][-1].peak[1]
            if (
                abs(used - projection.level - projection.rate * elapsed)
                < 2 * projection.slack * projection.rate
            ):
                return False
        return elapsed > min(SELECT_SECONDS, self._now / 20)


def _project(projection: Projection, headroom: float) -> Forecast:
    """The time that the projection takes to use up `headroom` bytes.

    A bend seldom lasts, so half of it is carried on, and it fades as a power of time.
    """
    span, straight = projection.span, headroom / projection.rate
    power = 1 - max(-1.0, min(0.5, projection.decay * span / 2))  # from a square root to a square
    left = span * math.expm1(math.log1p(power * straight / span) / power)
    bend = math.log(left / straight) if left else 0.0
    uncertainty = math.hypot(
        ERRORS * projection.error, projection.disagreement, DRIFT * math.sqrt(left / span), bend
    )
    latest = left * math.exp(uncertainty) + projection.slack if uncertainty < UNBOUNDED else None
    return Forecast(left, max(0.0, left * math.exp(-uncertainty) - projection.slack), latest)


def _smoothed(forecast: Forecast, previous: float, elapsed: float, span: float) -> Forecast:
    """The previous figure, counted down and drawn toward the new one, unless it is out of the new range."""
    counted = previous - elapsed
    if not (forecast.seconds and forecast.earliest <= counted <= (forecast.latest or math.inf)):
        return forecast
    kept = math.exp(-elapsed / (SETTLING * min(span, forecast.seconds)))
    return msgspec.structs.replace(forecast, seconds=forecast.seconds + kept * (counted - forecast.seconds))


def _widened(forecast: Forecast) -> Forecast:
    """The range with room for a change of pace, which real jobs make more often the less even they are."""
    seconds, earliest, latest = forecast.seconds, forecast.earliest, forecast.latest
    ratio = latest / earliest if latest and earliest else math.inf
    earliest = min(earliest, seconds / min(SOONER, ratio))
    return Forecast(seconds, earliest, latest and max(latest, seconds * min(LATER, ratio)))
