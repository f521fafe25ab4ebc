"""A work request on a send queue, and what its packets carry."""

import struct

from testbed.verbs import abi
from testbed.verbs.abi import COMPARE_AND_SWAP, INLINE, MOST_INLINE, MOST_SGES
from testbed.verbs.memory import Span
from testbed.verbs.rings import Ring, Sge

WQE_BYTES = 208  # struct rxe_send_wqe, before its gather list or inline data
_WQE = struct.Struct("Q4xIII32s128xI8xI")
_RDMA = struct.Struct("QI")
_ATOMIC = struct.Struct("QQQI")
_DATAGRAM = struct.Struct("II4xI")

# Data is read from one program and written to the other in pieces of this size.
PIECE_BYTES = 1 << 16


class Work:
    """One message. Its packets are numbered from `first` up to `end`, of which PSNs are 24 bits."""

    def __init__(self, opcode: int = 0, length: int = 0) -> None:
        self.opcode, self.length = opcode, length
        self.wr_id = self.flags = self.immediate = self.index = 0
        self.first = self.end = self.mtu = self.ready_at = 0
        self.status = abi.SUCCESS  # or why it cannot be sent
        self.inline: bytearray | None = None
        self.sges: list[Sge] = []
        self.spans: list[Span] = []  # the same, once their keys have been checked
        self.remote_address = self.rkey = self.operand = self.swap = 0
        self.remote_qp = self.qkey = self.address_handle = 0  # of a datagram, as are these:
        self.source_qp = self.source_address = 0

    def read_from(self, ring: Ring, index: int, is_datagram: bool) -> None:
        """Takes the request from that entry of a send queue."""
        place = ring.place(index)
        self.wr_id, self.opcode, self.flags, self.immediate, target, self.length, sges = (
            _WQE.unpack_from(ring.memory, place)
        )
        self.index, place = index, place + WQE_BYTES
        if is_datagram:
            self.remote_qp, self.qkey, self.address_handle = _DATAGRAM.unpack_from(target)
        elif self.opcode >= COMPARE_AND_SWAP:
            self.remote_address, self.operand, self.swap, self.rkey = _ATOMIC.unpack_from(target)
        else:
            self.remote_address, self.rkey = _RDMA.unpack_from(target)
        if self.flags & INLINE:
            self.inline = bytearray(ring.memory[place : place + min(self.length, MOST_INLINE)])
        else:
            self.sges = ring.sges(place, min(sges, MOST_SGES))

    @property
    def has_immediate(self) -> bool:
        return self.opcode in (abi.WRITE_WITH_IMM, abi.SEND_WITH_IMM)


class Piece:
    """Stands for a packet's bytes: its message, and the piece of data that its payload is in."""

    def __init__(self, work: Work, offset: int, data: bytearray) -> None:
        self.work, self.offset, self.data = work, offset, data
