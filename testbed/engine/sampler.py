"""One reading of every port, for the time series."""

from array import array
from typing import Any

from testbed.core.series import Row
from testbed.engine.port import Port


class PortSampler:
    """Reads into the same three arrays each time, and hands out copies."""

    def __init__(self, ports: list[Port]) -> None:
        self._ports = ports
        self._rows = [array("q", [0]) * len(ports) for _ in range(3)]

    def read(self) -> tuple[Row, Row, Row]:
        """Returns each port's bytes sent, time paused, and deepest queue since the last call."""
        sent, paused, peaks = self._rows
        for number in range(len(self._ports)):
            port = self._ports[number]
            sent[number], paused[number] = port.tx_bytes, port.paused_ps(port.clock.now)
            peaks[number], port.recent_peak_depth = port.recent_peak_depth, port.depth
        return _packed(self._rows[0]), _packed(self._rows[1]), _packed(self._rows[2])


def larger(one: Any, other: Any) -> Row:
    """Returns the larger value for each port, of two rows that a `PortSampler` gave."""
    if one.typecode != "I" or other.typecode != "I":
        return array("q", map(max, one, other))
    row = array("I", one)
    into, others = row, other
    for number in range(len(row)):
        into[number] = max(into[number], others[number])
    return row


def _packed(row: "array[int]") -> Row:
    """Copies readings into 32 bits where they fit, since a large fabric has tens of millions."""
    packed = array("I", [0]) * len(row)
    wide, narrow = row, packed
    for number in range(len(row)):
        if wide[number] >> 32:
            return row[:]
        narrow[number] = wide[number]
    return packed
