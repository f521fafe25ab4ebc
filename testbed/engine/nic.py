"""A host's NIC: a send queue for each priority in use, and its counters."""

from testbed.engine.endpoint import SendQueue
from testbed.engine.packet import PacketPool
from testbed.fabric.graph import Host


class NicCounters:
    """Under mlx5's names."""

    def __init__(self) -> None:
        self.np_ecn_marked_roce_packets = self.np_cnp_sent = 0
        self.rp_cnp_handled = self.rp_cnp_ignored = 0
        self.out_of_sequence = self.duplicate_request = 0
        self.packet_seq_err = self.implied_nak_seq_err = self.local_ack_timeout_err = 0


class Nic:
    def __init__(self, host: Host, address: int, packets: PacketPool) -> None:
        self.host, self.address, self.packets = host, address, packets
        self.counters = NicCounters()
        self.queues: dict[int, SendQueue] = {}

    def queue_for(self, dscp: int) -> SendQueue:
        priority = self.host.port.qos.dscp_priorities[dscp]
        if priority not in self.queues:
            self.queues[priority] = SendQueue()
        return self.queues[priority]
