"""The retransmission timeout of `nic.timeout: auto`."""

from testbed.fabric.graph import Fabric
from testbed.model.wire import transmission_ps


def automatic_timeout_ps(fabric: Fabric, src: str, dst: str, rivals: int, burst: int) -> int:
    """Twice the longest that a sender should wait for an ACK when nothing is lost.

    That is the round trip, a full buffer at the slowest link, and a turn for each rival, who
    may send `burst` bytes for one ACK and overrun XOFF by its headroom. Hardware's usual 67 ms
    would make a single lost tail last for minutes in a slowed lab.
    """
    steps = fabric.hops(src, dst)
    ports = [port for step in steps for port in step]
    round_trip = 2 * sum(
        max(port.delay_ps + transmission_ps(port.largest_frame, port.rate_bps) for port in step)
        for step in steps
    )
    buffer = max(fabric.switches[port.node].buffer for port in ports[1:])
    overrun = max(t.headroom_required + t.xoff - t.xon for p in ports if (t := p.qos.thresholds))
    queued = buffer + rivals * (burst + overrun)
    return 2 * (round_trip + transmission_ps(queued, min(port.rate_bps for port in ports)))
