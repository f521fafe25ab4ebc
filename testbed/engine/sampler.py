"""One reading of every port, for the time series."""

from array import array
from collections.abc import Sequence

from testbed.engine.port import Port


def sample_ports(ports: list[Port]) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """As a `PortReader` gives them."""
    rows = [array("q", bytes(8 * len(ports))) for _ in range(3)]
    sent, paused, peaks = rows
    for number in range(len(ports)):
        port = ports[number]
        sent[number], paused[number] = port.tx_bytes, port.paused_ps(port.clock.now)
        peaks[number], port.recent_peak_depth = port.recent_peak_depth, port.depth
    return rows[0], rows[1], rows[2]
