"""Chooses the few counts that matter among many: those that are full, rising or high."""

import heapq
import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from jobtop.sample.probes import HIGH_COUNT, MIN_COUNT_LIMIT, Count
from jobtop.units import HOUR

K = TypeVar("K", bound=Hashable)

MIN_RISE, MIN_SHARE = 8, 0.01  # a smaller rise, or one further below its limit, is not yet followed
RISING_SECONDS = 10  # since its last new high, in which it is read at each tick
KEPT_SECONDS = HOUR  # a slow leak can take this long to reach a new high


@dataclass(slots=True)
class _Entry:
    count: Count
    first: Count
    lowest: int
    peak: int
    rose: float = -math.inf  # when it last reached a new high


class Shortlist(Generic[K]):
    def __init__(self, size: int, attached: bool) -> None:
        self._size, self._attached = size, attached
        self._entries: dict[K, _Entry] = {}
        self.chosen: list[K] = []

    @property
    def known(self) -> Collection[K]:
        return self._entries.keys()

    def note(self, key: K, count: Count, now: float) -> None:
        entry = self._entries.setdefault(key, _Entry(count, count, count.used, count.used))
        if count.used < entry.peak / 2:  # what it had piled up is gone
            entry.lowest = entry.peak = count.used
        if count.used > entry.peak and count.used >= entry.lowest + MIN_RISE:
            entry.rose = now
        entry.count, entry.peak = count, max(entry.peak, count.used)

    def last(self, key: K) -> Count | None:
        return self._entries[key].count if key in self._entries else None

    def rise(self, key: K) -> int:
        entry = self._entries[key]
        return entry.count.used - entry.lowest

    def rising(self, now: float) -> list[K]:
        return [key for key in self.chosen if now - self._entries[key].rose < RISING_SECONDS]

    def forget(self, key: K) -> None:
        if self._entries.pop(key, None) and key in self.chosen:
            self.chosen.remove(key)

    def choose(self, among: Collection[K], now: float) -> None:
        """Choose afresh, and forget every key that is not in `among`."""
        self._entries = {key: entry for key, entry in self._entries.items() if key in among}
        ranks = {}
        for key, entry in self._entries.items():
            count = entry.count
            share = count.used / max(count.limit, 1)
            binds = count.limit >= MIN_COUNT_LIMIT
            rises = binds and share >= MIN_SHARE and now - entry.rose < KEPT_SECONDS
            urgent = count.is_full or count.refused != entry.first.refused
            if urgent or rises or (binds and (self._attached or share >= HIGH_COUNT)):
                ranks[key] = urgent, rises, share
        self.chosen = heapq.nlargest(self._size, ranks, key=ranks.__getitem__)

    def counts(self) -> list[Count]:
        return [self._entries[key].count for key in self.chosen]
