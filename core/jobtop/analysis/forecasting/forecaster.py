"""Forecasts when a memory series will reach a limit. docs/dev/forecasts.md explains the method."""

import math

import msgspec

from jobtop.analysis.forecasting.buckets import Buckets
from jobtop.analysis.forecasting.projection import Projection, TrendSelector
from jobtop.snapshot import Forecast

MIN_STEP = 1e-3  # seconds; readings closer than this are repeats
MAX_STEP = 1e7  # seconds; a longer gap counts as this long, which keeps the sums precise
MAX_BYTES = 2**64
SELECT_SECONDS = 1.9  # between searches for a trend, so every second tick; a young series gets more
RESELECT_SHARE = (
    0.02  # share by which the evidence must grow for a new search, while readings are as foreseen
)
REACH = 30.0  # times its span that a trend is carried forward: 10 s of evidence for 5 minutes
ROUGH = 0.05  # standard error of a rate, as a share of it, above which the reach shrinks in proportion
HYSTERESIS = 1.5  # how much further a forecast may reach to stay than to appear, so that it does not flicker
SETTLING = 0.05  # share of the span, or of the time left, over which a new estimate is phased in
ERRORS = 4.0  # standard errors in the range: twice the usual two, since the best of many fits flatters
UNBOUNDED = math.log(10)  # a time that is not known within a factor of 10 has no latest
DRIFT = 0.08  # share by which even a steady rate is taken to change over one more span


class _Shown(msgspec.Struct, frozen=True, gc=False):
    """The forecast that was last returned, from which the next one counts down."""

    at: float
    limit: float
    seconds: float
    reach: float


class Forecaster:
    """Follows the peaks of one memory series, in bounded space, and says when they will reach a limit."""

    def __init__(self) -> None:
        self._history = Buckets()
        self._selector = TrendSelector(self._history)
        self._clock: float | None = None  # the caller's, at the last reading
        self._now = 0.0  # our own, which starts at zero and never goes back
        self._selected_at = 0.0
        self._projection: Projection | None = None
        self._shown: _Shown | None = None

    def add(self, seconds: float, used: float) -> None:
        """Note that `used` bytes were in use at time `seconds`, on a clock with any origin.

        A reading is ignored if it is NaN, infinite or negative, or repeats the time of the last one. So is
        one whose time is earlier: the clock is taken to have been set back, and later ones count from it.
        """
        if not (0 <= used <= MAX_BYTES and math.isfinite(seconds)):
            return
        if self._clock is not None:
            step = seconds - self._clock
            if step < MIN_STEP:
                self._clock = min(self._clock, seconds)
                return
            self._now += min(step, MAX_STEP)
        self._clock = seconds
        # Whole bytes, so that no rate is too small to divide by.
        self._history.add((self._now, float(round(used))))

    def growth(self) -> float | None:
        """Bytes a second at which the peaks lastingly rise, or None when they do not."""
        projection = self._current_projection()
        return projection.rate if projection else None

    def forecast(self, limit: float) -> Forecast | None:
        """Seconds from the last reading until the peaks reach `limit` bytes.

        None if they do not rise, level off under the limit, or are too far from it for the evidence so far.
        Asked again soon about much the same limit, it counts down and phases any correction in.
        """
        projection, shown, self._shown = self._current_projection(), self._shown, None
        if projection is None or not 0 <= limit <= MAX_BYTES:
            return None
        risen = projection.rate * (self._now - projection.at)
        # A fit can run ahead of the readings, but may claim only half of the headroom that they leave.
        headroom = max(0.0, limit - projection.level - risen, (limit - projection.top - risen) / 2)
        if shown and (
            abs(limit - shown.limit) > SETTLING * headroom or self._now - shown.at > projection.span / 4
        ):
            shown = None
        hysteresis = HYSTERESIS if shown else 1.0
        if headroom > hysteresis * projection.ceiling:
            return None
        forecast = _project(projection, headroom)
        reach = max(
            projection.span * REACH / max(1.0, projection.error / ROUGH), shown.reach if shown else 0.0
        )
        if forecast.seconds > hysteresis * reach:
            return None
        if shown:
            forecast = _smoothed(forecast, shown.seconds, self._now - shown.at, projection.span)
        self._shown = _Shown(self._now, limit, forecast.seconds, reach)
        return forecast

    def _current_projection(self) -> Projection | None:
        if self._selection_is_due():
            self._selected_at = self._now
            self._projection = self._selector.select(self._now)
        if self._projection:
            before, last = self._history.scales[0][-2:]
            if before.peak[1] < self._projection.floor > last.peak[1]:
                self._projection = None
        return self._projection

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
