"""Records how much each running flow has delivered, to show when one stalled or starved."""

from array import array
from collections.abc import Sequence
from operator import attrgetter

from testbed.core.flows import Flow
from testbed.core.measurement import ProgressReading
from testbed.core.units import MICROSECOND, NANOSECOND, NEVER
from testbed.engine.clock import Clock
from testbed.engine.connection_table import ConnectionTable

# Readings thin out with the run's length and with the number of flows, which bounds their cost.
_SHORTEST_STEP_PS = 10 * MICROSECOND
_STEP_PER_FLOW_PS = 10 * NANOSECOND
_STEPS_IN_ELAPSED_TIME = 32


class ProgressRecorder:
    """Takes its readings by the clock, apart from the series that the scenario asks for."""

    def __init__(self, flows: Sequence[Flow], connections: ConnectionTable, clock: Clock) -> None:
        self.readings: list[ProgressReading] = []
        self._connections, self._clock = connections, clock
        self._not_started = sorted(flows, key=attrgetter("start_ps"), reverse=True)
        self._running: list[int] = []  # their indexes
        clock.call_at(_SHORTEST_STEP_PS, self._record)

    def _record(self) -> None:
        now, started = self._clock.now, self._running
        while self._not_started and self._not_started[-1].start_ps < now:
            started.append(self._not_started.pop().index)
        self._running = self._connections.running(sorted(started))
        delivered = self._connections.delivered(self._running)
        self.readings.append(ProgressReading(now, array("i", self._running), array("q", delivered)))
        if self._running or self._not_started:
            for_many_flows = len(self._running) * _STEP_PER_FLOW_PS
            step = max(_SHORTEST_STEP_PS, for_many_flows, now // _STEPS_IN_ELAPSED_TIME)
            self._clock.call_at(min(now + step, NEVER), self._record)
