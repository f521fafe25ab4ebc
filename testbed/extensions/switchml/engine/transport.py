"""Sets a flow of `kind: switchml` up as a worker."""

from typing import TYPE_CHECKING

from testbed.core.flows import Flow
from testbed.core.measurement import FlowOutcome
from testbed.core.units import MICROSECOND
from testbed.engine.packet import FlowKey
from testbed.engine.transport.base import Transport, TransportContext
from testbed.engine.transport.connection import Connection
from testbed.extensions.switchml.engine import wire
from testbed.extensions.switchml.model import FIRST_UDP_PORT, switch_address

if TYPE_CHECKING:
    from testbed.extensions.switchml.engine.tensors import Integers
    from testbed.extensions.switchml.engine.worker import Worker


class Switchml(Transport):
    def __init__(self, context: TransportContext) -> None:
        super().__init__(context)
        self.workers: dict[str, Worker] = {}  # by host
        self.tensors: dict[str, Integers] = {}  # by group

    def connect(self, flow: Flow, number: int, queue_pair: int) -> Connection:
        from testbed.extensions.switchml.engine.tensors import TENSORS
        from testbed.extensions.switchml.engine.worker import Worker

        context, nic = self.context, self.context.nics[flow.src]
        job, link = context.fabric.switchml_job(flow.src), nic.plan.port
        assert job
        if job.group not in self.tensors:
            self.tensors[job.group] = TENSORS[job.element](job, context.seed)
        switch = switch_address(other.address for other in context.nics.values())
        data = FlowKey(nic.address, switch, FIRST_UDP_PORT, job.dscp, FIRST_UDP_PORT)
        data.roce, data.flow = False, flow.index
        context.flow_keys.append(data)
        macs = context.fabric.opposite(link).mac + link.mac
        head = wire.up_to_udp(macs, nic.address, switch, job.dscp, job.payload)
        head += wire.udp_header(FIRST_UDP_PORT, FIRST_UDP_PORT, job.payload)
        connection = context.connection(flow, number, data, data, 0)
        worker = Worker(nic, connection, job, self.tensors[job.group], head)
        worker.wake()
        self.workers[flow.src] = worker
        return connection

    def outcome(self, flow: Flow, connections: list[Connection]) -> FlowOutcome:
        outcome, worker = super().outcome(flow, connections), self.workers[flow.src]
        if outcome.retransmitted_packets and not worker.results:
            outcome.failure = "no result ever came back, though it kept sending its packets again"
        elif worker.doublings and not outcome.completed:
            outcome.failure = (
                f"{outcome.retransmitted_packets} timeouts had doubled its wait to "
                f"{worker.timeout_ps / MICROSECOND:.0f} us: cure their cause, or raise duration"
            )
        return outcome
