"""Checks that each port takes the packets that can reach it."""

from collections.abc import Iterator

from testbed.checks.layout import Device, Layout
from testbed.checks.problem import Problem, harm
from testbed.core.finding import explain
from testbed.core.wire import SMALLEST_MTU, roce_payload

_ROCE_OVER_PAYLOAD = 60  # IP, UDP, BTH, RETH and ICRC


def frame_sizes(layout: Layout) -> Iterator[Problem]:
    """Finds MTUs that are too small. A switch may take more than its hosts send, but not less."""
    of_devices: dict[Device, int] = {}  # the largest of each
    of_hosts: dict[str, int] = {}  # by name, since a host with two ToS values is two devices
    for each in layout.ends:
        device, mtu = each.device, each.settings.mtu or 0
        of_devices[device] = max(of_devices.get(device, 0), mtu)
        if device.is_host and mtu:
            of_hosts[device.name] = max(of_hosts.get(device.name, 0), mtu)
    # The two NICs of a connection agree on the smaller of their MTUs.
    pair = sorted(of_hosts.values())[-2:]
    agreed, largest = min(pair, default=None), max(pair, default=None)
    for hop in layout.data:
        for end, peer in ((hop.into, hop.out), (hop.out, hop.into)):
            of_peer = (peer and peer.settings.mtu) or hop.mtu
            if not end or not end.settings.mtu or not of_peer:
                continue
            own, other = end.settings.mtu, min(of_peer, largest or of_peer)
            sent = hop.mtu or agreed or other
            sent = min(sent, of_peer) if peer and peer.device.is_host else sent
            roce = roce_payload(max(sent, SMALLEST_MTU)) + _ROCE_OVER_PAYLOAD
            drops = roce > own and not end.device.is_host
            if own >= other and not drops:
                continue
            effect = "RoCE's full packets are dropped" if drops else "RoCE fits, but TCP may not"
            other = max(other, sent) if drops else other
            like = 0 if end.device.is_host else of_devices.get(end.device, 0)
            wanted = end.settings.changed(mtu=max(other, like))
            cause = f"it has an MTU of {own}, but packets of {other} B can reach it"
            text = explain(cause, effect, f"Raise its MTU to {wanted.mtu}")
            lines = tuple(peer.settings.lines(("mtu",))) if peer else ()
            severity = harm(hop) if drops else "warning"
            yield Problem(
                "mtu_mismatch", severity, end, text, ("mtu",), wanted, (), lines, harmless=not drops
            )
