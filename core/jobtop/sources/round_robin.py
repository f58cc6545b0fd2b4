"""Spreads a slow round of reads evenly over the ticks."""

import math
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class RoundRobin(Generic[T]):
    """Hands out each item once in so many seconds, a few at a time. Each round lists the items afresh."""

    def __init__(self, items: Callable[[], Iterable[T]], seconds: float) -> None:
        self._items, self._seconds = items, seconds
        self._round: list[T] = []
        self._started = -math.inf
        self._done = 0

    def due(self, now: float) -> list[T]:
        """The items whose turn has come. Some may have gone since the round began."""
        share = min(1.0, (now - self._started) / self._seconds)
        due = self._round[self._done : int(share * len(self._round))]
        self._done += len(due)
        if share == 1:
            self._round, self._started, self._done = list(self._items()), now, 0
        return due
