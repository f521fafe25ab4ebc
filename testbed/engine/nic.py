"""A host's NIC: its endpoints, grouped by priority and found by queue pair."""

from collections import Counter, deque

from testbed.engine.endpoint import NEVER, Endpoint
from testbed.engine.packet import Packet
from testbed.engine.transport.responder import Outbox
from testbed.fabric.graph import Host
from testbed.model.measurement import NIC_COUNTERS


class SendQueue:
    """The endpoints of one priority, served in turn."""

    def __init__(self) -> None:
        self._endpoints: deque[Endpoint] = deque()
        self._ready_at: int | None = None

    def add(self, endpoint: Endpoint) -> None:
        self._endpoints.append(endpoint)
        endpoint.wake = self._forget
        self._forget()

    def ready_at(self) -> int:
        if self._ready_at is None:
            self._ready_at = min((e.ready_at() for e in self._endpoints), default=NEVER)
        return self._ready_at

    def next_packet(self, now: int) -> Packet | None:
        self._forget()
        for _ in range(len(self._endpoints)):
            endpoint = self._endpoints[0]
            self._endpoints.rotate(-1)
            if endpoint.ready_at() <= now and (packet := endpoint.next_packet(now)):
                return packet
        return None

    def _forget(self) -> None:
        self._ready_at = None


class Nic:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.counters = Counter(dict.fromkeys(NIC_COUNTERS, 0))
        self.queues: dict[int, SendQueue] = {}
        self.cnps = Outbox(host.nic.cnp_dscp)
        self._by_queue_pair: dict[int, Endpoint] = {}
        if host.nic.congestion_control:
            self._schedule(self.cnps)

    def attach(self, queue_pair: int, endpoint: Endpoint) -> None:
        self._by_queue_pair[queue_pair] = endpoint
        self._schedule(endpoint)

    def receive(self, packet: Packet, now: int) -> None:
        """Other queue pairs belong to rxe, which may share the port."""
        if endpoint := self._by_queue_pair.get(packet.dest_qp):
            endpoint.receive(packet, now)

    def _schedule(self, endpoint: Endpoint) -> None:
        priority = self.host.port.qos.dscp_priorities[endpoint.dscp]
        self.queues.setdefault(priority, SendQueue()).add(endpoint)
