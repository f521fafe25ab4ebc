"""Hands each packet that reaches a device to its queue pair."""

from testbed.engine.packet import Packet, Receiver


class Demux(Receiver):
    def __init__(self, counters: dict[str, int]) -> None:
        self.queue_pairs: dict[int, Receiver] = {}  # by number
        self._counters = counters

    def receive(self, packet: Packet, now: int) -> None:
        self._counters["rcvd_pkts"] += 1
        queue_pair = self.queue_pairs.get(packet.flow_key.dest_qp)
        if queue_pair is not None:
            queue_pair.receive(packet, now)
