"""Turns the deliveries of real programs into the curves of a series."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate

from testbed.model.series import Curve


def curve_of(steps: Iterable[tuple[int, int]], times_ps: Sequence[int], total: int) -> Curve:
    """Exact at each of the sorted `times_ps`, given the time and size of each delivery.

    It stops at `total`, since TCP also acknowledges bytes that are not the flow's.
    """
    gains = [0] * len(times_ps)
    for at_ps, size in steps:
        gains[min(bisect_left(times_ps, at_ps), len(gains) - 1)] += size
    return [(at, min(size, total)) for at, size in zip(times_ps, accumulate(gains), strict=True)]


def added(first: Curve, second: Curve) -> Curve:
    """Of two curves with the same times."""
    return [(at, one + other) for (at, one), (_, other) in zip(first, second, strict=True)]
