"""A RoCE packet as the engine sees it. Bytes are made only for a wire."""

from testbed.model.opcodes import EXTENSION_BYTES
from testbed.model.wire import ECT, ROCE_HEADERS


class Packet:
    __slots__ = (
        "ack_request",
        "dest_qp",
        "dscp",
        "dst",
        "ecn",
        "message_length",
        "msn",
        "opcode",
        "payload",
        "psn",
        "source_port",
        "src",
        "syndrome",
        "virtual_address",
    )

    def __init__(
        self, src: int, dst: int, source_port: int, dscp: int, opcode: int, dest_qp: int, psn: int
    ) -> None:
        self.src = src  # IPv4 addresses
        self.dst = dst
        self.source_port = source_port
        self.dscp = dscp
        self.ecn = ECT
        self.opcode = opcode
        self.dest_qp = dest_qp
        self.psn = psn
        self.ack_request = False
        self.payload = 0  # its length
        self.virtual_address = 0  # RETH
        self.message_length = 0
        self.syndrome = 0  # AETH
        self.msn = 0

    @property
    def size(self) -> int:
        """Of the frame, without its FCS."""
        return ROCE_HEADERS + EXTENSION_BYTES[self.opcode] + self.payload + -self.payload % 4
