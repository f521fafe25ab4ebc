"""Reads the counters of tc and the links into a measurement, with the fabric at rest."""

from pathlib import Path
from typing import Any, NamedTuple

from testbed.fabric.graph import Port
from testbed.linux import namespaces
from testbed.linux.lab import Lab
from testbed.linux.tc.elements import plug_handle, red_handle
from testbed.linux.tc.install import TcPlan
from testbed.linux.tc.intake import slow_ports
from testbed.linux.tc.readback import qdiscs
from testbed.model.measurement import Measurement, PortCounts, QueueCounts

_Qdiscs = dict[tuple[str, str], dict[str, Any]]


class _Link(NamedTuple):
    rx_bytes: int
    tx_bytes: int
    tx_packets: int
    tx_dropped: int


def read_counters(lab: Lab, measurement: Measurement, control_frames: dict[str, int]) -> None:
    """Adds to the counts that the agent gave. `control_frames` are those received, by port."""
    fabric = lab.fabric
    for namespace, ports in lab.ports_by_namespace.items():
        with namespaces.inside(namespace):
            queues, links = _qdiscs_of(lab, ports), _links()
            if ports[0].node in fabric.switches:
                measurement.packets_in_flight += _arrived_after_the_end()
        for port in ports:
            counts, peer = measurement.ports[port.name], fabric.opposite(port)
            veth, wire = links[lab.veth(port)], links[lab.wire(port)]
            counts.tx_bytes, counts.rx_bytes = veth.tx_bytes, wire.tx_bytes
            held = _read_queues(lab.veth(port), counts, queues)
            measurement.packets_in_flight += queues[lab.wire(port), "1:"]["qlen"]
            if peer.mtu < port.mtu:  # A veth refuses what its peer cannot take.
                _add_drops(measurement.ports[peer.name], "mtu", veth.tx_dropped)
            if port.node in fabric.switches:
                measurement.packets_in_flight += held
                continue
            measurement.packets_sent += (
                veth.tx_packets + veth.tx_dropped - control_frames[peer.name]
            )
            measurement.packets_delivered += wire.tx_packets - control_frames[port.name]
            _read_intake(lab.wire(port), port, counts, queues)
            _copy_pauses_sent(counts, measurement.ports[peer.name])
    if discrepancy := measurement.unaccounted():
        measurement.doubts.append(discrepancy)


def wires_are_empty(lab: Lab, tc: TcPlan) -> bool:
    faulty = slow_ports(lab.fabric) | {lab.fabric.opposite(d.sender).name for d in tc.droppers}

    def is_empty(port: Port, links: dict[str, _Link], queues: _Qdiscs) -> bool:
        wire = lab.wire(port)
        if port.name not in faulty:
            return links[lab.veth(port)].rx_bytes == links[wire].tx_bytes
        plugs = (queues.get((wire, plug_handle(p))) for p in tc.queues[port.name].priorities)
        return bool(queues[wire, "1:"]["qlen"] == sum(plug["qlen"] for plug in plugs if plug))

    for namespace, ports in lab.ports_by_namespace.items():
        with namespaces.inside(namespace):
            links = _links()
            queues = _qdiscs_of(lab, ports) if any(port.name in faulty for port in ports) else {}
        if not all(is_empty(port, links, queues) for port in ports):
            return False
    return True


def _qdiscs_of(lab: Lab, ports: list[Port]) -> _Qdiscs:
    return qdiscs({name for port in ports for name in (lab.veth(port), lab.wire(port))})


def _arrived_after_the_end() -> int:
    """Linux counts what it may no longer forward as wrongly addressed."""
    names, values, *_ = Path("/proc/thread-self/net/snmp").read_text().splitlines()
    return int(values.split()[names.split().index("InAddrErrors")])


def _links() -> dict[str, _Link]:
    links = {}
    for line in Path("/proc/thread-self/net/dev").read_text().splitlines()[2:]:
        name, _, numbers = line.rpartition(":")
        row = numbers.split()
        links[name.strip()] = _Link(*(int(row[column]) for column in (0, 8, 9, 11)))
    return links


def _read_queues(device: str, port: PortCounts, queues: _Qdiscs) -> int:
    """Gives the number of packets that are still queued."""
    held = 0
    for priority, counts in port.priorities.items():
        plug = queues[device, plug_handle(priority)]
        # RED's drops include those of the plug beneath it.
        outer = queues.get((device, red_handle(priority)), plug)
        counts.tx_bytes, counts.ecn_marks = plug["bytes"], outer.get("marked", 0)
        port.ecn_marks += counts.ecn_marks
        _add_drops(counts, "buffer", outer["drops"])
        _add_drops(port, "buffer", outer["drops"])
        held += plug["qlen"]
    return held


def _read_intake(wire: str, port: Port, counts: PortCounts, queues: _Qdiscs) -> None:
    for priority, own in counts.priorities.items():
        if plug := queues.get((wire, plug_handle(priority))):
            cause = "headroom" if priority in port.qos.lossless else "buffer"
            _add_drops(own, cause, plug["drops"])
            _add_drops(counts, cause, plug["drops"])


def _add_drops(counts: QueueCounts, cause: str, number: int) -> None:
    if number:
        counts.drops[cause] = counts.drops.get(cause, 0) + number


def _copy_pauses_sent(host: PortCounts, switch: PortCounts) -> None:
    """A host's pause frames come from its programs, and are counted where they arrive."""
    host.pause_tx = switch.pause_rx
    for priority in host.priorities.keys() & switch.priorities.keys():
        host.priorities[priority].pause_tx = switch.priorities[priority].pause_rx
