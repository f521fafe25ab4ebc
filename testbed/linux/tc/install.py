"""Plans every port's tc tree, installs it, and checks that the kernel has what was asked."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from testbed.linux import namespaces
from testbed.linux.lab import Lab
from testbed.linux.tc import classifiers, intake, losses, queues
from testbed.linux.tc.elements import Element, Qdisc, batch
from testbed.linux.tc.queues import PortQueues
from testbed.linux.tc.readback import verify
from testbed.model.faults import PauseStorm
from testbed.model.flows import Flow
from testbed.model.pause import PRIORITIES


@dataclass(frozen=True)
class TcPlan:
    queues: dict[str, PortQueues]  # by port
    elements: dict[str | None, list[Element]]  # by namespace
    droppers: list[losses.Dropper]

    def script(self, namespace: str | None) -> str:
        return batch(self.elements[namespace])


def plan(lab: Lab, flows: Sequence[Flow], peek: bool) -> TcPlan:
    """Only priorities that the traffic can reach get queues, since each costs time to build."""
    fabric = lab.fabric
    dscps = {host: {0} for host in fabric.hosts}
    busy: dict[str, set[int]] = {host: set() for host in fabric.hosts}
    for flow in flows:
        for host in flow.hosts:
            own = set(range(64)) if flow.program else {flow.dscp}
            busy[host] |= {fabric.hosts[host].port.qos.dscp_priorities[dscp] for dscp in own}
            nic = fabric.hosts[host].nic
            dscps[host] |= own | ({nic.cnp_dscp} if nic.congestion_control else set())
    anywhere = set().union(*dscps.values())
    maps = {port.qos.dscp_priorities for port in fabric.ports.values()}
    in_switches = {0} | {priorities[dscp] for priorities in maps for dscp in anywhere}
    if any(flow.program for flow in flows):
        in_switches = set(PRIORITIES)
    storms = [fault for fault in fabric.faults if isinstance(fault, PauseStorm)]
    in_switches = in_switches.union(*(storm.priorities for storm in storms))
    planned = {}
    for name, port in fabric.ports.items():
        if port.node in fabric.hosts:
            reached = {0} | {port.qos.dscp_priorities[dscp] for dscp in dscps[port.node]}
            reached = reached.union(*(storm.priorities for storm in storms if storm.port == name))
            planned[name] = PortQueues.of_host(port, reached, busy[port.node])
        else:
            planned[name] = PortQueues.of_switch(port, in_switches)
    elements = {
        namespace: [e for port in ports for e in _tree(lab, planned[port.name], flows, peek)]
        for namespace, ports in lab.ports_by_namespace.items()
    }
    droppers = losses.droppers(lab, planned)
    for dropper in droppers:
        elements[lab.namespace(dropper.sender.peer)] += losses.filters(lab, dropper)
    return TcPlan(planned, elements, droppers)


def install(tc: TcPlan) -> None:
    def install_in(namespace: str | None) -> None:
        with namespaces.inside(namespace):
            verify(tc.elements[namespace], after=tc.script(namespace))

    # Most of the time goes in starting tc, which each CPU can do for a namespace of its own.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(install_in, tc.elements))


def _tree(lab: Lab, own: PortQueues, flows: Sequence[Flow], peek: bool) -> Iterator[Element]:
    port = own.port
    yield from queues.egress(lab, own, peek)
    yield queues.wire(lab, port)
    yield Qdisc(lab.veth(port), "ffff:fff1", "ffff:", "clsact")
    if port.node in lab.fabric.switches:
        yield from classifiers.switch_filters(lab, own)
        return
    if slow := port.name in intake.slow_ports(lab.fabric):
        yield from intake.tree(lab, own)
    yield from classifiers.host_arrivals(lab, own, slow)
    yield from classifiers.host_filters(lab, own, lab.stamps(port.node, flows))
