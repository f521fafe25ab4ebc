"""A switch port's own random numbers, for marking."""

import random
from collections.abc import Callable

_DRAWN_AT_ONCE = 24


class Draws:
    """Keeps a few numbers ready, since fetching one takes several cache misses."""

    _ready: list[float]

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._source: Callable[[], float] | None = None  # It takes 3 KB, and most ports never draw.
        self._used = _DRAWN_AT_ONCE

    def draw(self) -> float:
        if self._used == _DRAWN_AT_ONCE:
            self._source, self._used = self._source or random.Random(self._seed).random, 0
            self._ready = [self._source() for _ in range(_DRAWN_AT_ONCE)]
        self._used += 1
        return self._ready[self._used - 1]
