"""Sets a RoCE reliable connection up between two NICs."""

from functools import cache, partial

from testbed.core.flows import Flow
from testbed.core.wire import ROCE_PORT
from testbed.engine.nic import Nic
from testbed.engine.packet import Receiver
from testbed.engine.transport.base import Transport, TransportContext
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.go_back_n import Requester, Responder
from testbed.engine.transport.notifier import Notifier
from testbed.engine.transport.out_of_order import OutOfOrderRequester, OutOfOrderResponder
from testbed.engine.transport.paced import Paced
from testbed.engine.transport.read import Reader, ReadResponder
from testbed.engine.transport.selective import SelectiveRequester, SelectiveResponder


class Roce(Transport):
    def __init__(self, context: TransportContext) -> None:
        super().__init__(context)
        self._silent_notifier = cache(partial(Notifier, cnps=None))  # by NIC

    def connect(self, flow: Flow, number: int, queue_pair: int) -> Connection:
        context = self.context
        source, sink = context.ends(flow, number)
        first_psn, port = context.draw(flow, number)
        ports, back = (port, ROCE_PORT), (sink, source)
        data = context.add_flow_key(flow, (source, sink), ports, flow.dscp, queue_pair)
        answers = context.add_flow_key(flow, back, ports, flow.dscp, queue_pair + 1)
        cnps = None
        if sink.plan.settings.cnp_interval_ps is not None:
            dscp = sink.plan.settings.cnp_dscp
            cnps = context.add_flow_key(flow, back, ports, dscp, queue_pair + 1)
        connection = context.connection(flow, number, data, answers, first_psn)
        notifier = Notifier(sink, cnps) if cnps else self._silent_notifier(sink)
        answers.receiver, data.receiver = self._ends(flow, source, sink, connection, notifier)
        if cnps:
            cnps.receiver = answers.receiver
        return connection

    def _ends(
        self, flow: Flow, source: Nic, sink: Nic, connection: Connection, notifier: Notifier
    ) -> tuple[Paced, Receiver]:
        """Makes the data's sender and its receiver, and wakes the one that begins."""
        control = self.context.controls.make(source.plan, flow.start_ps, sink.plan)
        if flow.verb == "read":
            selective = source.plan.settings.selective
            reader = Reader(sink, connection, notifier, selective)
            reader.wake()
            return ReadResponder(source, connection, control, selective), reader
        requester, responder = self._recovery(source, connection)
        sender = requester(source, connection, control)
        sender.wake()
        return sender, responder(sink, connection, notifier)

    def _recovery(
        self, source: Nic, connection: Connection
    ) -> tuple[type[Requester], type[Responder]]:
        """Chooses the classes of the two ends of a WRITE or SEND."""
        if connection.settings.reorder_window:
            return OutOfOrderRequester, OutOfOrderResponder
        if source.plan.settings.selective:
            return SelectiveRequester, SelectiveResponder
        return Requester, Responder
