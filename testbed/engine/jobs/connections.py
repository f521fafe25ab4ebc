"""Opens a job's connections when they are first needed, and closes them after their last byte."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from testbed.core.flows import Flow
from testbed.core.units import NEVER
from testbed.engine.endpoint import Endpoint
from testbed.engine.jobs.slices import QueuePair
from testbed.engine.network import Network
from testbed.engine.transport.connection import Connection
from testbed.engine.workload import Workload


class JobConnections:
    """Knows each flow by its number within the job."""

    def __init__(
        self, flows: Sequence[Flow], workload: Workload, network: Network, abort: Callable[[], None]
    ) -> None:
        """`abort` is called when a connection has run out of retries."""
        self.flows, self._workload, self._network, self._abort = flows, workload, network, abort
        self._open: dict[int, list[QueuePair]] = {}
        self._whole: set[int] = set()  # the whole flows under way
        self._left = [flow.size or 0 for flow in flows]

    def queue_pairs(self, number: int) -> list[QueuePair]:
        if number not in self._open:
            flow, self._open[number] = self.flows[number], []
            port = self._network.nics[self._network.fabric.nics_of(flow)[0].name]
            for connection in self._connect(flow):
                connection.on_end = partial(self._ended, connection, lambda: None)
                self._open[number].append(QueuePair(connection, port))
        return self._open[number]

    def count_delivered(self, number: int, size: int) -> None:
        self._left[number] -= size
        if not self._left[number]:
            del self._open[number]
            self._close(number, completed=True)

    def start_whole(
        self, number: int, arrived: Callable[[], None], done: Callable[[], None]
    ) -> None:
        connections = self._connect(self.flows[number])
        self._whole.add(number)

        def finished() -> None:
            self._whole.remove(number)
            done()

        one_arrived, one_done = (
            self._after(len(connections), then) for then in (arrived, finished)
        )
        for connection in connections:
            connection.watched = connection.packets
            connection.on_arrived = partial(_all_arrived, connection, one_arrived)
            connection.on_end = partial(self._ended, connection, one_done)

    def busy_flows(self) -> list[int]:
        """Lists the indexes of the flows with data under way, those that waited longest first."""
        since = dict.fromkeys(sorted(self._whole), 0)
        since |= {n: min(pair.waiting_since for pair in own) for n, own in self._open.items()}
        return [
            self.flows[n].index for n in sorted(since, key=since.__getitem__) if since[n] < NEVER
        ]

    def close_all(self) -> None:
        for number in (*self._open, *self._whole):
            self._close(number, completed=False)

    def _connect(self, flow: Flow) -> list[Connection]:
        network = self._network
        if flow.start_ps < network.clock.now:
            flow = replace(flow, start_ps=network.clock.now)
        connections = self._workload.open(flow)
        for pair in flow.nic_pairs:
            for name in pair:
                network.nics[name].attend()
        return connections

    def _close(self, number: int, completed: bool) -> None:
        for connection in self._workload.connections_of(self.flows[number]):
            if connection.finished_at == NEVER:
                connection.on_end = lambda: None
                connection.finish(self._network.clock.now, completed)
                sender = connection.answers.receiver
                assert isinstance(sender, Endpoint)
                sender.wake()  # which cancels its timeout

    def _ended(self, connection: Connection, then: Callable[[], None]) -> None:
        if connection.failed:
            self._network.clock.call_at(self._network.clock.now, self._abort)
        else:
            then()

    def _after(self, calls: int, then: Callable[[], None]) -> Callable[[], None]:
        """Returns a function whose last call has `then` run, in an event of its own.

        A transport calls it in the middle of its own work, where no connection may be made.
        """
        left, clock = iter(range(calls - 1, -1, -1)), self._network.clock
        return lambda: None if next(left) else clock.call_at(clock.now, then)


def _all_arrived(connection: Connection, then: Callable[[], None], _packets: int) -> None:
    connection.watched = NEVER
    then()
