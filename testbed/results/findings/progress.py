"""Reconstructs when a flow delivered its bytes, from the readings taken while it ran."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter

from testbed.core.flows import Flow
from testbed.core.series import Curve
from testbed.results.findings.evidence import Evidence


def readings_of(evidence: Evidence, flow: Flow) -> Curve:
    """Picks a flow's own out of the engine's readings, which are of all running flows at once."""
    readings, curve = evidence.measurement.progress, []
    first = bisect_right(readings, flow.start_ps, key=attrgetter("time_ps"))
    for time_ps, flows, delivered in islice(readings, first, None):
        place = bisect_left(flows, flow.index)
        if place == len(flows) or flows[place] != flow.index:
            break
        curve.append((time_ps, delivered[place]))
    return curve


class Delivery:
    """A flow's delivered payload over its life. It is taken to grow evenly between readings."""

    def __init__(self, evidence: Evidence, flow: Flow) -> None:
        outcome = evidence.outcome(flow)
        self.start_ps, self.stop_ps = evidence.life(flow)
        self.total = outcome.bytes_delivered or 0
        readings = readings_of(evidence, flow)
        readings = readings or evidence.measurement.series.flows.get(flow.index, [])
        inside = [reading for reading in readings if self.start_ps < reading[0] < self.stop_ps]
        self._times = [self.start_ps, *(time for time, _ in inside), self.stop_ps]
        self._bytes = [0, *(size for _, size in inside), self.total]

    @property
    def silent_ps(self) -> int:
        """Returns how long, at least, the flow had delivered nothing by its end."""
        last_gain = min(bisect_left(self._bytes, self.total), len(self._times) - 1)
        return self.stop_ps - self._times[last_gain]

    def between(self, start_ps: int, stop_ps: int) -> float:
        before, after = self.totals_at((start_ps, stop_ps))
        return after - before

    def totals_at(self, times_ps: Iterable[int]) -> list[float]:
        times, sizes, totals = self._times, self._bytes, list[float]()
        for time_ps in times_ps:
            if not self.start_ps <= time_ps < self.stop_ps:
                totals.append(0 if time_ps < self.start_ps else self.total)
                continue
            after = bisect_right(times, time_ps)
            share = (time_ps - times[after - 1]) / (times[after] - times[after - 1])
            totals.append(sizes[after - 1] + share * (sizes[after] - sizes[after - 1]))
        return totals
