"""The idle fabric's longest round trip, which `auto` settings go by."""

from testbed.fabric.graph import Fabric, Port
from testbed.model.wire import AETH, FRAME_OVERHEAD, ROCE_HEADERS, bytes_in, transmission_ps


def longest_round_trip_ps(fabric: Fabric) -> int:
    """Of a full frame and its ACK in the idle fabric, between the hosts farthest apart.

    Found by going to the farthest node twice, which is exact in a tree or a Clos.
    """
    scheduled = {name for name, switch in fabric.switches.items() if switch.scheduling}

    def farthest(origin: Port) -> tuple[int, Port]:
        times, frontier, ends = {origin.node: 0}, [origin], []
        for port in frontier:
            if port.peer not in times:
                frames = port.largest_frame + 2 * FRAME_OVERHEAD + ROCE_HEADERS + AETH
                both_ways = 2 * port.delay_ps + transmission_ps(frames, port.rate_bps)
                if port.node in scheduled and port.peer in scheduled:
                    both_ways += 4 * port.delay_ps  # a request and a grant, before each of the two
                times[port.peer] = times[port.node] + both_ways
                if port.peer in fabric.switches:
                    frontier += fabric.switches[port.peer].ports
                else:
                    ends.append(port)
        last = max(ends, key=lambda port: times[port.peer], default=origin)
        return times[last.peer], fabric.opposite(last)

    first = next(port for port in fabric.ports.values() if port.node not in fabric.switches)
    return farthest(farthest(first)[1])[0]


def trim_threshold(port: Port, round_trip_ps: int) -> int:
    """Unless it is given, what the port sends in the fabric's longest round trip."""
    return port.qos.trim_threshold or bytes_in(round_trip_ps, port.rate_bps)
