"""When a series of memory readings will reach a limit."""

import math
from collections import deque
from statistics import linear_regression

from jobtop.snapshot import Forecast


class Forecaster:
    """Forecasts when memory use reaches a limit."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, float]] = deque(maxlen=30)

    def add(self, seconds: float, used: float) -> None:
        """Note that `used` bytes were in use at `seconds`."""
        if math.isfinite(seconds + used) and (not self._readings or seconds > self._readings[-1][0]):
            self._readings.append((seconds, used))

    def growth(self) -> float | None:
        """Bytes a second at which the peaks lastingly rise, or None."""
        if len(self._readings) < 8:
            return None
        times, used = zip(*self._readings, strict=True)
        third = len(used) // 3
        if not max(used[:third]) < max(used[third:-third]) < max(used[-third:]):
            return None
        slope = linear_regression(times, used).slope
        return slope if slope > 0 else None

    def forecast(self, limit: float) -> Forecast | None:
        """When the peaks reach `limit`, or None."""
        rate = self.growth()
        if rate is None:
            return None
        left = max(0.0, (limit - self._readings[-1][1]) / rate)
        return Forecast(left, left / 1.25, left * 1.25) if left < 600 else None
