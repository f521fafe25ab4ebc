"""Turns a program's packets into frames for a capture, with their real keys and data."""

import struct

from testbed.core import opcodes
from testbed.core.opcodes import PSN_MASK
from testbed.core.wire import ROCE_HEADERS
from testbed.engine import codec
from testbed.engine.packet import Packet
from testbed.verbs import abi
from testbed.verbs.work import Piece

SEND_WITH_IMM = opcodes.Segments(0x00, 0x01, 0x03, 0x05)
WRITE_WITH_IMM = opcodes.Segments(0x06, 0x07, 0x09, 0x0B)
COMPARE_AND_SWAP, FETCH_AND_ADD = 0x13, 0x14
DATAGRAM, DATAGRAM_WITH_IMM = 0x64, 0x65
RNR_NAK = 0x20  # with the timer in its low five bits
INVALID_REQUEST_NAK, ACCESS_NAK, OPERATION_NAK = 0x61, 0x62, 0x63

_ICRC_BYTES = 4
_AFTER_BTH = ROCE_HEADERS - _ICRC_BYTES
_WITH_IMMEDIATE = {*SEND_WITH_IMM[2:], *WRITE_WITH_IMM[2:], DATAGRAM_WITH_IMM}


def encode(packet: Packet, macs: bytes, ip_id: int) -> bytes:
    frame = codec.encode(packet, macs, ip_id)
    if not isinstance(packet.frame, Piece):
        return frame
    work, offset, data = packet.frame.work, packet.frame.offset, packet.frame.data
    start = ((packet.psn - work.first) & PSN_MASK) * work.mtu - offset
    rest = _extension_headers(packet, packet.frame) + data[start : start + packet.payload]
    end = _AFTER_BTH + len(rest) + -packet.payload % 4 + _ICRC_BYTES
    whole = (frame[:_AFTER_BTH] + rest).ljust(end, b"\0")
    return codec.sealed(whole).ljust(packet.size, b"\0")


def _extension_headers(packet: Packet, piece: Piece) -> bytes:
    work, opcode, headers = piece.work, packet.opcode, b""
    if opcode in opcodes.WITH_RETH:
        headers = struct.pack("!QII", packet.virtual_address, work.rkey, packet.message_length)
    elif opcode in opcodes.WITH_AETH:
        headers = struct.pack("!I", packet.syndrome << 24 | packet.msn)
        headers += piece.data[::-1] if opcode == opcodes.ATOMIC_ACKNOWLEDGE else b""
    elif opcode in (COMPARE_AND_SWAP, FETCH_AND_ADD):
        values = (
            (work.swap, work.operand) if work.opcode == abi.COMPARE_AND_SWAP else (work.operand, 0)
        )
        headers = struct.pack("!QIQQ", work.remote_address, work.rkey, *values)
    elif opcode in (DATAGRAM, DATAGRAM_WITH_IMM):
        headers = struct.pack("!II", work.qkey, work.source_qp)
    return headers + struct.pack("I", work.immediate) * (opcode in _WITH_IMMEDIATE)
