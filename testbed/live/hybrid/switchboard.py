"""Gives each frame from a real host its conversation in the model."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from testbed.engine import frames
from testbed.engine.frames import Heading
from testbed.engine.network import Network
from testbed.engine.packet import Conversation, Packet
from testbed.engine.pausing import pausing_of
from testbed.engine.transport.notifier import Notifier
from testbed.engine.workload import Workload
from testbed.linux.agent import conversations as wire
from testbed.linux.agent import headers
from testbed.live.hybrid.backlog import Backlog, Witness
from testbed.live.hybrid.host import RealHost
from testbed.live.hybrid.resequencer import Resequencer
from testbed.live.hybrid.streams import Arrivals, Governance, RoceStream, Route, Stream
from testbed.model import pause
from testbed.model.wire import ROCE_PORT

_CONTROL = pause.ETHERTYPE.to_bytes(2)


class Switchboard:
    def __init__(
        self,
        network: Network,
        workload: Workload,
        hosts: Mapping[str, RealHost],
        wall_ns: Callable[[int], int],
        on_delivery: Callable[[int], None],
    ) -> None:
        """`on_delivery` gets the time at which a frame that has just been handed over was due."""
        self.watched: wire.Conversations = {}
        self.conversations: list[Conversation] = []
        self._network, self._workload, self._hosts = network, workload, hosts
        self._wall_ns, self._on_delivery = wall_ns, on_delivery
        self._names = {nic.address.to_bytes(4): name for name, nic in workload.nics.items()}
        self._streams: dict[tuple[RealHost, Heading, int], Stream] = {}
        self._unanswered: dict[tuple[str, str], list[RoceStream]] = defaultdict(list)

    def take(self, host: RealHost, frame: bytes, pcp: int) -> None:
        if frame[12:14] == _CONTROL:
            if asked := pause.Pause.decode(frame):
                pausing_of(host.port).send(asked)
            return
        heading = frames.heading_of(frame)
        if heading.is_ipv4 and not heading.dscp and (dscp := host.stamp_for(heading.dst)):
            frame = frames.stamped(frame, dscp, heading.queue_pair is not None)
            heading = heading._replace(dscp=dscp)
        stream = self._streams.get(key := (host, heading, pcp))
        if stream is None:
            stream = self._streams[key] = self._connect(host, heading, frame)
        host.took(heading.dscp, len(frame), stream.send(frame, pcp, self._network.clock.now))
        host.port.attend()

    def hand_over(self, conversations: Mapping[str, Conversation]) -> None:
        """They begin inside the model, and are by the host whose real program they are for."""
        for name, conversation in conversations.items():
            conversation.receiver = Arrivals(partial(self._arrive, None, self._hosts[name]))

    def _connect(self, host: RealHost, heading: Heading, first: bytes) -> Stream:
        nic, src, dst = host.port.nic, host.port.plan.node, self._destination(host, heading)
        roce = heading.queue_pair is not None
        connection = heading.dest_port if heading.queue_pair is None else heading.queue_pair
        conversation = Conversation(
            heading.src, heading.dst, heading.source_port, heading.dscp, connection
        )
        conversation.roce = roce
        self.conversations.append(conversation)
        watch = None
        if dst:
            conversation.route(nic.host.index, self._index(dst), heading.dest_port)
            first = first.ljust(headers.HEADERS, b"\0")
            watch = headers.conversation_of(
                self.watched, self._names, first, *headers.ends_of(first)
            )
        on_arrival: Witness = partial(self._arrive, watch, self._hosts.get(dst or ""))
        if roce and dst and (receiver := self._network.fabric.hosts[dst].nic).reorder_window:
            on_arrival = Resequencer(receiver, self._network.clock, on_arrival).receive
        backlog = host.plain_backlog(heading.dscp)
        route = Route(conversation, nic, backlog, partial(self._sent, watch), on_arrival)
        if not roce or not dst:
            return Stream(route)
        controls = self._workload.controls
        governance = Governance(
            partial(controls.make, nic.host) if nic.host.nic.congestion_control else None,
            partial(self._notifier, conversation, src, dst),
            self._unanswered[src, dst],
            self._unanswered[dst, src],
        )
        return RoceStream(route, governance)

    def _destination(self, host: RealHost, heading: Heading) -> str | None:
        """None for what no switch would forward all the way."""
        dst = self._names.get(heading.dst.to_bytes(4))
        if dst is None or heading.mac != host.gateway_mac:
            return None
        src = host.port.plan.node
        switches = 1 if src == dst else len(self._network.fabric.hops(src, dst)) - 1
        return dst if heading.ttl > switches else None

    def _notifier(self, data: Conversation, src: str, dst: str, sender: Backlog) -> Notifier:
        port, cnps = self._network.hosts[dst], None
        settings = port.nic.host.nic
        if settings.cnp_interval_ps is not None:
            cnps = Conversation(
                data.dst, data.src, data.source_port, settings.cnp_dscp, data.dest_qp
            )
            cnps.route(self._index(dst), self._index(src), ROCE_PORT)
            cnps.receiver = sender
            self.conversations.append(cnps)
        notifier = Notifier(port.nic, cnps)
        port.attend()
        return notifier

    def _index(self, host: str) -> int:
        return self._network.fabric.hosts[host].index

    def _sent(self, watch: wire.Conversation | None, packet: Packet, now: int) -> None:
        if watch:
            watch.sent(packet.frame.ljust(headers.HEADERS, b"\0"), self._wall_ns(now))

    def _arrive(
        self, watch: wire.Conversation | None, host: RealHost | None, packet: Packet, now: int
    ) -> None:
        """A host without real programs has no stack, and the frame ends in its NIC."""
        if watch:
            watch.delivered(packet.frame.ljust(headers.HEADERS, b"\0"), self._wall_ns(now))
        if host:
            host.deliver(packet)
            self._on_delivery(now)
