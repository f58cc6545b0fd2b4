"""Keeps rows from trading places over small changes."""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

KeyT = TypeVar("KeyT", bound=Hashable)
SLACK = 1.25  # wider than the sawtooth of a garbage collector in a large heap


class StableSorter(Generic[KeyT]):
    """Keeps values to sort by, each of which holds until the real one has moved well away."""

    def __init__(self) -> None:
        self._held: dict[KeyT, float] = {}

    def update(self, values: Mapping[KeyT, float]) -> dict[KeyT, float]:
        held = self._held.get
        self._held = {
            key: old if (old := held(key, value)) / SLACK <= value <= old * SLACK else value
            for key, value in values.items()
        }
        return self._held
