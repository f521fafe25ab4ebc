"""Sets a UET connection up between two NICs."""

from functools import cache, cached_property

from testbed.engine.nic import Nic
from testbed.engine.transport.base import Site, Transport
from testbed.engine.transport.connection import Connection
from testbed.engine.uet.codec import Encoder
from testbed.engine.uet.entropy import Entropy, Oblivious, Reps
from testbed.engine.uet.nscc import Nscc
from testbed.engine.uet.rccc import Claim, CreditSender, Granter
from testbed.engine.uet.sender import Sender, Terms, WindowSender
from testbed.engine.uet.target import OrderedTarget, Target
from testbed.fabric.graph import Port
from testbed.fabric.round_trip import longest_round_trip_ps, trim_threshold
from testbed.model.flows import Flow
from testbed.model.uet import CREDIT_UNIT, REQUEST_HEADERS, UET_PORT, UetControl
from testbed.model.units import MICROSECOND, NEVER
from testbed.model.wire import bytes_in, transmission_ps

_ENTROPIES = {"oblivious": Oblivious, "reps": Reps}


class Uet(Transport):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._granters: dict[Nic, Granter] = {}
        self._longest_wait_ps = cache(self._find_longest_wait_ps)

    def connect(self, flow: Flow, number: int, queue_pair: int) -> Connection:
        site, delivery = self.site, flow.delivery
        assert delivery
        source, sink = site.nics[flow.src], site.nics[flow.hosts[1]]
        first_psn, port = site.draw(flow, number)
        ports, urgent = (port, UET_PORT), sink.host.nic.cnp_dscp
        data = site.converse(flow, (source, sink), ports, flow.dscp, queue_pair)
        answers = site.converse(flow, (sink, source), ports, urgent, queue_pair + 1)
        data.trimmed = site.converse(flow, (source, sink), ports, urgent, queue_pair)
        connection = Connection(flow, number, data, answers, first_psn, site.tallies[flow.group])
        choice = Entropy if delivery.ordered else _ENTROPIES[delivery.entropy]
        entropy = choice(delivery.entropies, first_psn << 14 ^ port)
        terms = Terms(delivery.ordered, entropy, self._timeout_ps(flow, source), site.on_end)
        sender, claim = self._sender(source, sink, connection, terms)
        answers.receiver = sender
        target = (OrderedTarget if delivery.ordered else Target)(sink, connection, claim)
        data.receiver = data.trimmed.receiver = target
        encoder = Encoder(connection, first_psn, flow.verb, claim is not None)
        for conversation in (data, answers, data.trimmed):
            conversation.roce, conversation.scattered = False, not delivery.ordered
            conversation.encode = encoder.encode
        sender.wake()
        return connection

    def _sender(
        self, source: Nic, sink: Nic, connection: Connection, terms: Terms
    ) -> tuple[Sender, Claim | None]:
        control = source.host.nic.uet_control or UetControl()
        rate, payload = source.host.port.rate_bps, connection.payload
        rtt_ps = control.base_rtt_ps or self._round_trip_ps
        if control.by_receiver:
            window = (3 * bytes_in(rtt_ps, rate) // 2 // CREDIT_UNIT + 1) * CREDIT_UNIT
            if sink not in self._granters:
                self._granters[sink] = Granter(sink)
            claim = Claim(self._granters[sink], connection, window)
            return CreditSender(source, connection, terms, window), claim
        target_ps = control.target_delay_ps or (3 * rtt_ps // 4 if self._trims else rtt_ps)
        nscc = Nscc(rate, rtt_ps, target_ps, payload, payload + REQUEST_HEADERS)
        return WindowSender(source, connection, terms, nscc), None

    def _timeout_ps(self, flow: Flow, source: Nic) -> int:
        qos = source.host.port.qos
        priority = qos.dscp_priorities[flow.dscp]
        queue_ps = self._longest_wait_ps(priority)
        if source.host.nic.timeout_ps or priority in qos.obeyed or queue_ps is None:
            return flow.timeout_ps
        return 15 * MICROSECOND + self._round_trip_ps + 6 * queue_ps

    def _find_longest_wait_ps(self, priority: int) -> int | None:
        """In one queue, if trimming or a limit bounds them all."""
        longest = 0
        for port in self._switch_ports:
            depth = port.qos.queues[priority].limit if port.qos.queues else None
            if port.qos.trims:
                depth = min(depth or NEVER, trim_threshold(port, self._round_trip_ps))
            if depth is None:
                return None
            longest = max(longest, transmission_ps(depth, port.rate_bps))
        return longest

    @cached_property
    def _switch_ports(self) -> list[Port]:
        return [port for switch in self.site.fabric.switches.values() for port in switch.ports]

    @cached_property
    def _trims(self) -> bool:
        return any(port.qos.trims for port in self._switch_ports)

    @cached_property
    def _round_trip_ps(self) -> int:
        return longest_round_trip_ps(self.site.fabric)
