"""Joins the programs' devices to the engine's NICs, and counts what each flow moves."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from testbed.core.flows import Flow
from testbed.core.units import MICROSECOND, NEVER
from testbed.core.wire import ROCE_PORT, transmission_ps
from testbed.engine.endpoint import SendQueue
from testbed.engine.network import Network
from testbed.engine.nic import Nic
from testbed.engine.packet import FlowKey, Packet, Receiver
from testbed.engine.rx_buffer import RxBuffer
from testbed.engine.timer import Alarm
from testbed.engine.workload import Workload
from testbed.fabric import graph
from testbed.fabric.nic_choice import NicPair, failed_over
from testbed.fabric.routing import Reachability
from testbed.verbs import frames
from testbed.verbs.tally import Tally
from testbed.verbs.timeline import Timeline

_LOOPBACK_PS = MICROSECOND


@dataclass(slots=True)
class Route:
    """Says how packets get to one queue pair, on one DSCP."""

    key: FlowKey
    nic: Nic
    queue: SendQueue
    attend: Callable[[], None]  # has the port notice what was put in the queue

    def post(self, packet: Packet, at: int) -> None:
        self.queue.post(packet, at)
        self.attend()


class Loopback:
    """Carries the packets between queue pairs of one device, which never reach its link."""

    def __init__(self, network: Network, nic: Nic) -> None:
        self.queue = SendQueue()
        self.under_way = self._free_at = 0
        self._clock, self._nic = network.clock, nic
        self._alarm = Alarm(network.clock, self._send)

    def attend(self) -> None:
        self._alarm.set(max(self.queue.ready_at(), self._free_at, self._clock.now))

    def _send(self) -> None:
        if packet := self.queue.next_packet(self._clock.now):
            size = packet.size + self._nic.plan.port.frame_overhead
            self._free_at = self._clock.now + transmission_ps(size, self._nic.plan.port.rate_bps)
            self.under_way += 1
            self._clock.call_at(self._free_at + _LOOPBACK_PS, partial(self._deliver, packet))
        self.attend()

    def _deliver(self, packet: Packet) -> None:
        self.under_way -= 1
        packet.flow_key.receiver.receive(packet, self._clock.now)
        self._nic.packets.recycle(packet)
        self.attend()


class Wiring:
    def __init__(self, network: Network, workload: Workload, timeline: Timeline) -> None:
        self.network, self.timeline, self.controls = network, timeline, workload.controls
        self.tallies: dict[int, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
        self.busy: dict[object, Flow] = {}  # whatever awaits an answer, and for which flow
        self.on_reroute: dict[object, Callable[[], None]] = {}  # by what sends from or to a bond
        self.approximations: dict[str, None] = {}
        self._workload, self._context = workload, workload.transports["roce"].context
        self._whole = self._reachability = Reachability(network.fabric)
        self._loopbacks: dict[str, Loopback] = {}
        self._of_synthetic, network.on_reroute = network.on_reroute, self._reroute
        workload.on_finished = timeline.note_idle
        timeline.has_work, timeline.has_packets = self._has_work, self._has_packets

    def joins(self, sender: graph.Nic, target: graph.Nic) -> bool:
        """Tells whether a path joins two devices while every link is up."""
        members = self.network.fabric.bond_of
        distances = (self._whole.nearest(nic, members(target)) for nic in members(sender))
        return sender is target or any(distances)

    def source_port(self, flow: Flow, number: int) -> int:
        return self._context.draw(flow, number)[1]

    def members(self, sender: graph.Nic, target: graph.Nic, port: int) -> NicPair:
        """Chooses the member of each device's bond that carries packets from that UDP port now."""
        if sender is target or not (sender.bond or target.bond):
            return sender, target
        fabric, key = self.network.fabric, f"{self.network.seed} {sender.name} {target.name} {port}"
        able = [n for n in fabric.bond_of(sender) if self._whole.nearest(n, fabric.bond_of(target))]
        first = able[port % len(able)]
        nearest = self._whole.nearest(first, fabric.bond_of(target))
        home = first, nearest[port // len(able) % len(nearest)]
        return failed_over(fabric, home, self._reachability, key)

    def route(
        self, flow: Flow, members: NicPair, port: int, dscp: int, qp: int, receiver: Receiver
    ) -> Route:
        sender, target = (self._workload.nics[nic.name] for nic in members)
        if sender is target:
            if sender.plan.name not in self._loopbacks:
                self._loopbacks[sender.plan.name] = Loopback(self.network, sender)
            loopback = self._loopbacks[sender.plan.name]
            key = FlowKey(sender.address, sender.address, port, dscp, qp)
            route = Route(key, sender, loopback.queue, loopback.attend)
        else:
            key = self._context.add_flow_key(flow, (sender, target), (port, ROCE_PORT), dscp, qp)
            attend = self.network.nics[sender.plan.name].attend
            route = Route(key, sender, sender.queue_for(dscp), attend)
        key.receiver, key.encode = receiver, frames.encode
        route.attend()
        return route

    def _reroute(self, reachability: Reachability) -> None:
        self._of_synthetic(reachability)
        self._reachability = reachability
        for move in list(self.on_reroute.values()):
            move()

    def _has_work(self) -> bool:
        return bool(self.busy) or not self._workload.finished()

    def _has_packets(self) -> bool:
        ports, loopbacks = self.network.nics.values(), self._loopbacks.values()
        queues = [queue for port in ports for queue in port.nic.queues.values()]
        return (
            any(queue.ready_at() != NEVER for queue in (*queues, *(own.queue for own in loopbacks)))
            or any(loopback.under_way for loopback in loopbacks)
            or any(isinstance(p.rx_buffer, RxBuffer) and p.rx_buffer.packets for p in ports)
            or any(True for _ in self.network.packets_under_way())
        )
