"""Works out, once for each conversation, how its packets cross a switch."""

from collections.abc import Mapping
from functools import partial

from testbed.core.crossings import Crossing
from testbed.linux.agent.context import AgentContext
from testbed.linux.agent.egress import Egress, Hop
from testbed.linux.agent.flow_trackers import IPV4, ends_of, tracker_for
from testbed.linux.agent.gate import Gate
from testbed.linux.agent.host_tap import HostTap
from testbed.linux.agent.ingress import Occupancy


class HopTable:
    def __init__(
        self,
        context: AgentContext,
        gates: Mapping[str, Gate],
        ingresses: Mapping[tuple[str, int], Occupancy],
        egresses: Mapping[int, Egress],
        host_taps: Mapping[str, HostTap],
    ) -> None:
        self._context, self._layout, self._fabric = context, context.layout, context.layout.fabric
        self._gates, self._ingresses, self._egresses = gates, ingresses, egresses
        self._devices, self._host_taps = context.layout.devices_by_address, host_taps
        self._known: dict[tuple[object, ...], Hop] = {}
        self._crossings: dict[tuple[object, ...], Crossing] = {}

    def crossings(self) -> list[Crossing]:
        return list(self._crossings.values())

    def forget_routes(self) -> None:
        self._known.clear()

    def forget_all(self) -> None:
        self._known.clear()
        self._crossings.clear()

    def of(self, gate: Gate, frame: bytes, pcp: int | None) -> Hop:
        ends = ends_of(frame)
        key = (gate, frame[:14], pcp, frame[15] >> 2, frame[23], frame[26:34], ends)
        hop = self._known.get(key)
        if hop is None:
            hop = self._known[key] = self._discover(key, gate, frame, pcp)
        return hop

    def _discover(self, key: object, gate: Gate, frame: bytes, pcp: int | None) -> Hop:
        port, dscp, (ports, queue_pair) = gate.port, frame[15] >> 2, ends_of(frame)
        priority, egress = gate.classify(dscp, pcp), self._route(gate, frame, ports)
        src, dst = (
            self._fabric.nics.get(self._devices.get(frame[n : n + 4], "")) for n in (26, 30)
        )
        crossing = Crossing(
            src=src.host if src else None,
            dst=dst.host if dst else None,
            src_nic=src.name if src else None,
            dst_nic=dst.name if dst else None,
            ingress=port.name,
            egress=egress.port.name if egress else None,
            priority=priority,
            dscp=dscp,
            tagged=pcp is not None,
            roce=bool(queue_pair),
            connection=int.from_bytes(queue_pair or ports[2:]),
        )
        crossing = self._crossings.setdefault((key, egress), crossing)
        tracker = tracker_for(self._context.trackers, self._devices, frame, ports, queue_pair)
        sent = (
            tracker if port.peer == crossing.src and port.peer_port not in self._host_taps else None
        )
        hop = Hop(crossing, self._ingresses[port.name, priority], egress, sent)
        if not egress or egress.port.peer not in self._fabric.hosts:
            return hop
        host = self._gates[self._fabric.opposite(egress.port).name]
        there = host.classify(dscp, priority if egress.port.qos.trust == "pcp" else None)
        if host_tap := self._host_taps.get(host.port.name):
            rx_buffer = host_tap.rx_buffer
            return hop._replace(expect=partial(rx_buffer.expect, there) if rx_buffer else None)
        return hop._replace(delivered=tracker, at_host=host.counts.priorities[there])

    def _route(self, gate: Gate, frame: bytes, ports: bytes) -> Egress | None:
        if (
            frame[:6] != self._layout.mac(gate.port)
            or frame[12:14] != IPV4
            or frame[30:34] not in self._devices
        ):
            return None
        netlink = self._context.netlink(gate.port.node)
        try:
            ifindex = netlink.egress_of(gate.ifindex, frame[26:34], frame[23], ports)
        except OSError:
            return None
        return self._egresses.get(ifindex)
