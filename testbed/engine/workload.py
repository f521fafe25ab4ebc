"""Sets synthetic flows up as connections between NICs, and says how they ended."""

import random
from collections.abc import Mapping, Sequence

from testbed.engine.cc.base import RateControl
from testbed.engine.cc.dcqcn import Dcqcn
from testbed.engine.nic import Nic
from testbed.engine.transport.connection import Connection, Work
from testbed.engine.transport.requester import Requester
from testbed.engine.transport.responder import Responder
from testbed.fabric.graph import Fabric
from testbed.model import opcodes
from testbed.model.control import DcqcnSettings
from testbed.model.flows import Flow
from testbed.model.measurement import FlowOutcome

_MOST_QPS = 64
_DEFAULT_MESSAGE = 2**30
_VERBS = {"write": opcodes.WRITE, "send": opcodes.SEND}


def responder_qps(flow: Flow) -> range:
    first = opcodes.FIRST_SYNTHETIC_QP + 2 * _MOST_QPS * flow.index
    return range(first, first + 2 * flow.qps, 2)


class Workload:
    def __init__(
        self, fabric: Fabric, flows: Sequence[Flow], addresses: Mapping[str, int], seed: int
    ) -> None:
        self.nics = {host: Nic(fabric.hosts[host]) for flow in flows for host in flow.hosts}
        self._addresses = addresses
        self._pairs = {
            flow: [self._connect(flow, number, seed) for number in range(flow.qps)]
            for flow in flows
        }
        self._running = [sender for pairs in self._pairs.values() for sender, _ in pairs]

    def finished(self) -> bool:
        while self._running and self._running[-1].finished_at is not None:
            self._running.pop()
        return not self._running

    def outcomes(self) -> dict[int, FlowOutcome]:
        return {flow.index: _outcome(flow, pairs) for flow, pairs in self._pairs.items()}

    def _connect(self, flow: Flow, number: int, seed: int) -> tuple[Requester, Responder]:
        sender, receiver = (self.nics[host] for host in flow.hosts)
        draw = random.Random(f"{seed} {flow.group} {flow.index} {number}")
        queue_pair = responder_qps(flow)[number]
        connection = Connection(
            src=self._addresses[sender.host.name],
            dst=self._addresses[receiver.host.name],
            requester_qp=queue_pair + 1,
            responder_qp=queue_pair,
            source_port=0xC000 | draw.getrandbits(14),
            dscp=flow.dscp,
            first_psn=draw.getrandbits(24),
        )
        nic, line_rate = sender.host.nic, sender.host.port.rate_bps
        dcqcn = nic.congestion_control
        control = (
            Dcqcn(line_rate, dcqcn) if isinstance(dcqcn, DcqcnSettings) else RateControl(line_rate)
        )
        work = _work(flow, number)
        requester = Requester(connection, work, control, nic, flow.timeout_ps, sender.counters)
        responder = Responder(connection, receiver.host.nic, receiver.cnps, receiver.counters)
        sender.attach(connection.requester_qp, requester)
        receiver.attach(connection.responder_qp, responder)
        return requester, responder


def _work(flow: Flow, number: int) -> Work:
    return Work(
        verb=_VERBS[flow.verb],
        size=None if flow.size is None else (flow.size + number) // flow.qps,
        message=flow.message or _DEFAULT_MESSAGE,
        payload=flow.payload,
        start_ps=flow.start_ps,
        stop_ps=flow.stop_ps,
        gap_ps=flow.gap_ps,
        rate_bps=flow.rate_bps and max(flow.rate_bps // flow.qps, 1),
    )


def _outcome(flow: Flow, pairs: list[tuple[Requester, Responder]]) -> FlowOutcome:
    senders = [sender for sender, _ in pairs]
    ends = [sender.finished_at for sender in senders if sender.finished_at is not None]
    failed = any(sender.failed for sender in senders)
    return FlowOutcome(
        start_ps=flow.start_ps,
        finish_ps=max(ends) if len(ends) == len(senders) else None,
        completed=all(sender.completed for sender in senders),
        bytes_delivered=sum(receiver.bytes_delivered for _, receiver in pairs),
        retransmitted_packets=sum(sender.retransmitted for sender in senders),
        failure="its retries ran out (nic.retries timeouts in a row)" if failed else None,
    )
