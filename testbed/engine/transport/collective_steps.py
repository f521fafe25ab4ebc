"""Holds each message of a collective back until the data that it is made from has arrived."""

from collections.abc import Callable, Sequence

from testbed.core.flows import Flow
from testbed.core.units import NEVER
from testbed.engine.endpoint import Endpoint
from testbed.engine.transport.connection import Connection


def chain(flows: Sequence[Flow], connections_of: Callable[[Flow], Sequence[Connection]]) -> None:
    """A flow's n-th queue pair waits for the n-th of each flow that it needs, as a channel."""
    supplies: dict[Connection, _Supply] = {}
    by_index = {flow.index: flow for flow in flows if flow.step}
    for flow in by_index.values():
        if flow.step is None or not flow.step.needs:
            continue
        for number, connection in enumerate(connections_of(flow)):
            gate = _Gate(connection, flow.step.lead // flow.qps // connection.settings.message)
            for offset in flow.step.needs:
                needed = connections_of(by_index[flow.index + offset])[number]
                if needed not in supplies:
                    supplies[needed] = _Supply(needed)
                supplies[needed].gates.append(gate)
                gate.supplies.append(supplies[needed])
            gate.adjust()


class _Supply:
    """The whole messages that a connection has delivered, with no gap before them."""

    def __init__(self, connection: Connection) -> None:
        self.messages = 0
        self.gates: list[_Gate] = []
        self._connection = connection
        connection.on_arrived = self._arrived
        self._arrived(0)

    def _arrived(self, packets: int) -> None:
        connection = self._connection
        if packets == connection.packets:
            self.messages = connection.watched = NEVER
        else:
            self.messages = packets // connection.settings.per_message
            connection.watched = min(
                (self.messages + 1) * connection.settings.per_message, connection.packets
            )
        for gate in self.gates:
            gate.adjust()


class _Gate:
    def __init__(self, connection: Connection, own_messages: int) -> None:
        self.supplies: list[_Supply] = []
        self._connection, self._own_messages = connection, own_messages

    def adjust(self) -> None:
        connection = self._connection
        messages = self._own_messages + min(supply.messages for supply in self.supplies)
        connection.released = min(messages * connection.settings.per_message, connection.packets)
        sender = connection.answers.receiver
        assert isinstance(sender, Endpoint)
        sender.wake()
