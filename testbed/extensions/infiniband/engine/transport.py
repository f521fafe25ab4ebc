"""Sets an InfiniBand reliable connection up between two adapters."""

import re
from functools import cached_property

from testbed.core.flows import Flow
from testbed.core.measurement import FlowOutcome
from testbed.engine.nic import Nic
from testbed.engine.packet import FlowKey
from testbed.engine.transport.base import TransportContext
from testbed.engine.transport.connection import Connection
from testbed.engine.transport.go_back_n import Requester, Responder
from testbed.engine.transport.notifier import Notifier
from testbed.engine.transport.roce import Roce
from testbed.extensions.infiniband.controls import RrccSettings
from testbed.extensions.infiniband.engine.adapter import TimedRequester, TimedResponder
from testbed.extensions.infiniband.engine.rrcc import Reporter, ReportListener
from testbed.extensions.infiniband.model import HEADERS


class Infiniband(Roce):
    """A flow's `dscp` is its service level, which its ACKs and notifications take too."""

    def __init__(self, context: TransportContext) -> None:
        super().__init__(context)
        self._timed: dict[Connection, TimedResponder] = {}

    def connect(self, flow: Flow, number: int, queue_pair: int) -> Connection:
        context = self.context
        source, sink = context.ends(flow, number)
        data = self._add_flow_key(flow, (source, sink), queue_pair)
        answers = self._add_flow_key(flow, (sink, source), queue_pair + 1)
        first_psn, _ = context.draw(flow, number)
        connection = context.connection(flow, number, data, answers, first_psn)
        returns_becns = sink.plan.settings.cnp_interval_ps is not None
        notifier = Notifier(sink, answers) if returns_becns else self._silent_notifier(sink)
        sender, data.receiver = self._ends(flow, source, sink, connection, notifier)
        answers.receiver = sender
        if isinstance(data.receiver, TimedResponder):
            self._timed[connection] = data.receiver
        if isinstance(settings := sink.plan.settings.congestion_control, RrccSettings):
            reports = self._add_flow_key(flow, (sink, source), queue_pair + 1)
            reports.receiver = ReportListener(sender)
            data.receiver = Reporter(sink, settings, reports, data.receiver)
        return connection

    def receiver_moved(self, connection: Connection, sink: Nic) -> None:
        connection.data.entropy = self._route_number(sink)

    def outcome(self, flow: Flow, connections: list[Connection]) -> FlowOutcome:
        outcome = super().outcome(flow, connections)
        timed = filter(None, map(self._timed.get, connections))
        outcome.messages_ps = [ps for responder in timed for ps in responder.latencies_ps]
        return outcome

    def _add_flow_key(self, flow: Flow, ends: tuple[Nic, Nic], dest_qp: int) -> FlowKey:
        flow_key = self.context.add_flow_key(flow, ends, (0, 0), flow.dscp, dest_qp)
        flow_key.headers = HEADERS
        flow_key.entropy = self._route_number(ends[1])
        return flow_key

    def _route_number(self, nic: Nic) -> int:
        return self._route_numbers[nic.plan.name] & 0x3FFFFFFF

    @cached_property
    def _route_numbers(self) -> dict[str, int]:
        """Numbers the NICs for routing by destination, which needs a switch's to be in a row."""
        nics, edges = self.context.fabric.nics, self.context.fabric.edge_switches
        places = {edge: place for place, edge in enumerate(edges)}
        by_switch = sorted(nics, key=lambda name: places.get(nics[name].port.peer, -1))
        # A numbered host keeps its own number, so that other hosts do not shift its routes.
        return {
            name: int(name[1:]) - 1 if re.fullmatch("h[0-9]+", name) else place
            for place, name in enumerate(by_switch)
        }

    def _recovery(
        self, source: Nic, connection: Connection
    ) -> tuple[type[Requester], type[Responder]]:
        return (
            (Requester, Responder)
            if connection.settings.posted
            else (TimedRequester, TimedResponder)
        )
