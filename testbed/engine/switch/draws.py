"""A switch port's own random numbers, for marking."""

import random
from array import array
from collections.abc import Iterator
from itertools import islice

_DRAWN_AT_ONCE = 8


class Draws:
    """Keeps a few numbers ready, since fetching one takes several cache misses."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._source: Iterator[float] | None = None  # Most ports never draw.
        self._ready = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]  # spelt out to be a C array
        self._used = _DRAWN_AT_ONCE

    def draw(self) -> float:
        if self._used == _DRAWN_AT_ONCE:
            self._source, self._used = self._source or _all_numbers(self._seed), 0
            for place in range(_DRAWN_AT_ONCE):
                self._ready[place] = next(self._source)
        self._used += 1
        return self._ready[self._used - 1]


def _all_numbers(seed: str) -> Iterator[float]:
    """Most ports take few, and those need less memory than their generator, which has 3 KB."""
    yield from array("d", _numbers(seed, 0, 64))
    yield from array("d", _numbers(seed, 64, 256))
    yield from _numbers(seed, 256, None)


def _numbers(seed: str, start: int, stop: int | None) -> Iterator[float]:
    return islice(iter(random.Random(seed).random, None), start, stop)
