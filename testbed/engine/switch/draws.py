"""A switch port's own random numbers, for marking."""

import random
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat, starmap

_DRAWN_AT_ONCE = 24


class Draws:
    """Keeps a few numbers ready, since fetching one takes several cache misses."""

    _ready: list[float]

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._source: Iterator[float] | None = None  # Most ports never draw.
        self._used = _DRAWN_AT_ONCE

    def draw(self) -> float:
        if self._used == _DRAWN_AT_ONCE:
            self._source = self._source or chain.from_iterable(_all_numbers(self._seed))
            self._used = 0
            self._ready = list(islice(self._source, _DRAWN_AT_ONCE))
        self._used += 1
        return self._ready[self._used - 1]


def _all_numbers(seed: str) -> Iterator[Iterable[float]]:
    """Most ports take few, and those need less memory than their generator, which has 3 KB."""
    yield array("d", _numbers(seed, 0, 120))
    yield _numbers(seed, 120, None)


def _numbers(seed: str, start: int, stop: int | None) -> Iterator[float]:
    return islice(starmap(random.Random(seed).random, repeat(())), start, stop)
