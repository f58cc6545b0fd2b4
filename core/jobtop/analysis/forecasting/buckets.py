"""A memory series at every scale, from seconds to months, in bounded space."""

from collections.abc import Iterator

import msgspec

BUCKETS_PER_SCALE = 23  # buckets a scale: enough for a fit, and the next scale holds what is older
SCALES = 20  # the coarsest then spans 139 days of one reading a second

Point = tuple[float, float]  # seconds, bytes


class Bucket(msgspec.Struct, frozen=True, gc=False):
    """The summary of a run of readings."""

    peak: Point
    low: Point
    mean: Point
    end: float
    wait: float  # the longest time for which a high stood unbeaten


class Buckets:
    """The readings of one series. Scale k holds the latest buckets of 2**k readings each, oldest first."""

    def __init__(self) -> None:
        self.scales: list[list[Bucket]] = []
        self.count = 0

    def add(self, reading: Point) -> None:
        """Add a reading.

        Merges carry upward as in a binary counter, which makes one merge a reading on average.
        """
        self.count += 1
        bucket = Bucket(reading, reading, reading, reading[0], 0.0)
        for scale in range(SCALES):
            if scale == len(self.scales):
                self.scales.append([])
            buckets = self.scales[scale]
            buckets.append(bucket)
            if len(buckets) > BUCKETS_PER_SCALE:
                del buckets[0]
            if (self.count >> scale) & 1:
                return
            bucket = _merged(buckets[-2], bucket)

    def extremes(self) -> Iterator[Point]:
        """All the highs and lows that are remembered, oldest first, in the finest detail there is."""
        done = 0  # readings covered so far
        for scale in reversed(range(len(self.scales))):
            buckets = self.scales[scale]
            first = (self.count >> scale) - len(buckets)
            finer_from = (
                ((self.count >> (scale - 1)) - BUCKETS_PER_SCALE) << (scale - 1) if scale else self.count
            )
            for index, bucket in enumerate(buckets, first):
                if done <= (index << scale) < finer_from:
                    yield from sorted((bucket.peak, bucket.low))
                    done = (index + 1) << scale


def _merged(first: Bucket, second: Bucket) -> Bucket:
    peak = second.peak if second.peak[1] > first.peak[1] else first.peak
    low = second.low if second.low[1] < first.low[1] else first.low
    mean = (first.mean[0] + second.mean[0]) / 2, (first.mean[1] + second.mean[1]) / 2
    return Bucket(peak, low, mean, second.end, max(first.wait, second.wait, second.end - peak[0]))
