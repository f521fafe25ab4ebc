"""Keeps each flow's connections, and reads how far they have got."""

from array import array

from testbed.core.units import NEVER
from testbed.engine.transport.connection import Connection


class ConnectionTable:
    """Holds them in one list, since a list for each flow would outweigh most of their objects.

    It knows a flow by its index.
    """

    def __init__(self, flows: int) -> None:
        self._connections: list[Connection] = []
        self._firsts, self._ends = array("i", [0]) * flows, array("i", [0]) * flows

    def add(self, flow: int, connections: list[Connection]) -> None:
        self._firsts[flow] = len(self._connections)
        self._connections += connections
        self._ends[flow] = len(self._connections)

    def of(self, flow: int) -> list[Connection]:
        return self._connections[self._firsts[flow] : self._ends[flow]]

    def remove(self, flow: int) -> None:
        for place in range(self._firsts[flow], self._ends[flow]):
            self._connections[place] = None  # type: ignore[call-overload]
        self._ends[flow] = self._firsts[flow]

    def delivered(self, flows: list[int]) -> list[int]:
        """Returns the payload bytes that each of these flows has delivered."""
        totals = []
        for flow in flows:
            total = 0
            for place in range(self._firsts[flow], self._ends[flow]):
                connection = self._connections[place]
                total += connection.bytes_delivered
            totals.append(total)
        return totals

    def running(self, flows: list[int]) -> list[int]:
        """Returns those of these flows that have a connection which has not finished."""
        return [flow for flow in flows if self._is_running(flow)]

    def _is_running(self, flow: int) -> bool:
        for place in range(self._firsts[flow], self._ends[flow]):
            connection = self._connections[place]
            if connection.finished_at == NEVER:
                return True
        return False
