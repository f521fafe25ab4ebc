"""Curves of delivered bytes, from packets that need not be told in the order of their times."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from testbed.model.flows import Flow
from testbed.model.series import MOST_FLOWS, MOST_SAMPLES, Curve, Sampling


class Deliveries:
    """Each counts at the next time that can be a sample of the series or a window's edge."""

    def __init__(self, flows: Sequence[Flow], sampling: Sampling) -> None:
        self._sampling = sampling
        self._groups = {flow.group: Counter[int]() for flow in flows}
        self._flows = {flow.index: Counter[int]() for flow in flows if flow.index < MOST_FLOWS}

    def add(self, flow: Flow, size: int, at_ps: int) -> None:
        interval, edges = self._sampling.interval_ps, self._sampling.edges_ps
        interval <<= (at_ps // (interval * MOST_SAMPLES)).bit_length()
        due, next_edge = at_ps + -at_ps % interval, bisect_left(edges, at_ps)
        if next_edge < len(edges):
            due = min(due, edges[next_edge])
        self._groups[flow.group][due] += size
        if flow.index in self._flows:
            self._flows[flow.index][due] += size

    def curves(self, end_ps: int) -> tuple[dict[str, Curve], dict[int, Curve]]:
        """By group, and by flow."""
        return (
            {name: _curve(gains, end_ps) for name, gains in self._groups.items()},
            {index: _curve(gains, end_ps) for index, gains in self._flows.items()},
        )


def _curve(gains: Counter[int], end_ps: int) -> Curve:
    times = sorted(time for time in gains if time < end_ps)
    return [*zip(times, accumulate(gains[t] for t in times), strict=True), (end_ps, gains.total())]
