"""Sets a UET connection up between two NICs."""

from testbed.core.flows import Flow
from testbed.core.wire import bytes_in
from testbed.engine.nic import Nic
from testbed.engine.transport.base import Transport, TransportContext
from testbed.engine.transport.connection import Connection
from testbed.extensions.uet.controls import NsccSettings, RcccSettings
from testbed.extensions.uet.engine.codec import Encoder
from testbed.extensions.uet.engine.entropy import Entropy, Oblivious, Reps
from testbed.extensions.uet.engine.nscc import Nscc
from testbed.extensions.uet.engine.rccc import CreditRequest, CreditSender, Granter
from testbed.extensions.uet.engine.sender import Sender, WindowSender
from testbed.extensions.uet.engine.target import OrderedTarget, Target
from testbed.extensions.uet.model import CREDIT_UNIT, REQUEST_HEADERS, UET_PORT

_ENTROPIES = {"oblivious": Oblivious, "reps": Reps}


class Uet(Transport):
    def __init__(self, context: TransportContext) -> None:
        super().__init__(context)
        self._granters: dict[Nic, Granter] = {}
        self._claims: dict[Connection, CreditRequest] = {}

    def connect(self, flow: Flow, number: int, queue_pair: int) -> Connection:
        context, delivery = self.context, flow.delivery
        assert delivery
        source, sink = context.ends(flow, number)
        first_psn, port = context.draw(flow, number)
        ports, urgent = (port, UET_PORT), sink.plan.settings.cnp_dscp
        data = context.add_flow_key(flow, (source, sink), ports, flow.dscp, queue_pair)
        answers = context.add_flow_key(flow, (sink, source), ports, urgent, queue_pair + 1)
        data.trimmed = context.add_flow_key(flow, (source, sink), ports, urgent, queue_pair)
        connection = context.connection(flow, number, data, answers, first_psn)
        choice = Entropy if delivery.ordered else _ENTROPIES[delivery.entropy]
        entropy = choice(delivery.entropies, first_psn << 14 ^ port)
        answers.receiver = sender = self._sender(
            source, sink, connection, entropy, delivery.ordered
        )
        claim = self._claims.get(connection)
        target = (OrderedTarget if delivery.ordered else Target)(sink, connection, claim)
        data.receiver = data.trimmed.receiver = target
        encoder = Encoder(connection, first_psn, flow.verb, claim is not None)
        for flow_key in (data, answers, data.trimmed):
            flow_key.roce, flow_key.sprayed = False, not delivery.ordered
            flow_key.encode = encoder.encode
        sender.wake()
        return connection

    def receiver_moved(self, connection: Connection, sink: Nic) -> None:
        if connection in self._claims:
            self._claims[connection].granter = self._granter(sink)

    def _granter(self, sink: Nic) -> Granter:
        if sink not in self._granters:
            self._granters[sink] = Granter(sink)
        return self._granters[sink]

    def _sender(
        self, source: Nic, sink: Nic, connection: Connection, entropy: Entropy, ordered: bool
    ) -> Sender:
        control = source.plan.settings.uet_control or NsccSettings()
        rate, payload = source.plan.port.rate_bps, connection.settings.payload
        rtt_ps = control.base_rtt
        if rtt_ps == "auto":
            rtt_ps = self.context.round_trips.between(source.plan.port, sink.plan.port)
        if isinstance(control, RcccSettings):
            window = (3 * bytes_in(rtt_ps, rate) // 2 // CREDIT_UNIT + 1) * CREDIT_UNIT
            self._claims[connection] = CreditRequest(self._granter(sink), connection, window)
            return CreditSender(source, connection, entropy, ordered, window)
        trims = self.context.fabric.opposite(sink.plan.port).qos.trims
        target_ps = control.target_delay
        if target_ps == "auto":
            target_ps = 3 * rtt_ps // 4 if trims else rtt_ps
        nscc = Nscc(rate, rtt_ps, target_ps, payload, payload + REQUEST_HEADERS)
        return WindowSender(source, connection, entropy, ordered, nscc)
