"""UET over UDP, IPv4 and Ethernet, as bytes for a capture."""

import struct

from testbed.core.wire import ETHERNET_HEADER
from testbed.engine.codec import DONT_FRAGMENT, IPV4, UDP_HEADER, ip_header
from testbed.engine.packet import Packet
from testbed.engine.transport.connection import Connection
from testbed.extensions.uet import model as uet

_IP_HEADER = 20
_DELIVERY = struct.Struct("!HhIHH")  # type and flags, an offset, a PSN, and both contexts
_ACK_STATE = struct.Struct("!BBhQQ")
_SEMANTIC = struct.Struct("!BBHIHHQIQQI")

_STANDARD_REQUEST = 3
_MARKED, _AGAIN, _ASKS, _OPENS = 0x20, 0x10, 0x08, 0x04
_STARTS_MESSAGE, _ENDS_MESSAGE = 0x01, 0x02
_VERBS = {"write": 0x01, "send": 0x05}
_MEMORY_KEY = 0x1000
_PSN_RANGE = uet.MOST_OUTSTANDING // 128


class Encoder:
    """Encodes the packets of one connection, in both directions."""

    def __init__(self, connection: Connection, first_psn: int, verb: str, credited: bool) -> None:
        self._connection, self._first_psn = connection, first_psn
        self._verb, self._credited = _VERBS[verb], credited

    def encode(self, packet: Packet, macs: bytes, ip_id: int) -> bytes:
        """A trimmed packet has a new IP length, and keeps its UDP length."""
        ends = packet.flow_key
        body = self._body(packet)
        source_port = ends.source_port ^ packet.entropy
        datagram = UDP_HEADER.pack(source_port, uet.UET_PORT, UDP_HEADER.size + len(body)) + body
        datagram = datagram[: packet.size - ETHERNET_HEADER - _IP_HEADER]
        tos, length = ends.dscp << 2 | packet.ecn, _IP_HEADER + len(datagram)
        header = ip_header(ends.src, ends.dst, tos, length, ip_id, DONT_FRAGMENT)
        return (macs + IPV4 + header + datagram).ljust(packet.size, b"\0")

    def _body(self, packet: Packet) -> bytes:
        if packet.opcode == uet.CONTROL:
            credit = (_units(packet.cc_state) << 8).to_bytes(4)
            return self._delivery(packet, packet.syndrome << 7, 0, packet.psn) + credit
        echo = _MARKED * packet.becn | _AGAIN * packet.again
        if packet.opcode == uet.NACK:
            return self._delivery(packet, echo, packet.syndrome << 8, packet.psn) + bytes(4)
        if packet.opcode != uet.ACK:
            return self._request(packet)
        cumulative = packet.msn - 1
        state = _units(packet.cc_state) << (40 if self._credited else 16)
        sack = (packet.sack_offset + 1, packet.sack_bitmap)
        return self._delivery(packet, echo, packet.psn - cumulative, cumulative) + _ACK_STATE.pack(
            self._credited << 4, _PSN_RANGE, *sack, state
        )

    def _request(self, packet: Packet) -> bytes:
        flags = _AGAIN * packet.again | _ASKS * packet.ack_request | _OPENS * packet.opens
        cleared = packet.msn - 1 - packet.psn
        header = self._delivery(packet, _STANDARD_REQUEST << 7 | flags, cleared, packet.psn)
        if packet.opens:  # The target's context is not known yet, so the field finds the first PSN.
            header = header[:-2] + (packet.psn & 0xFFF).to_bytes(2)
        if self._credited:
            header += _units(packet.cc_state).to_bytes(4)
        offset = self._connection.offset(packet.psn) - packet.virtual_address
        ends = offset + packet.payload == packet.message_length
        semantic = _SEMANTIC.pack(
            self._verb,
            _STARTS_MESSAGE * (not offset) | _ENDS_MESSAGE * ends,
            packet.psn // self._connection.settings.per_message % 0xFFFF + 1,
            *(0, 0, 0, packet.virtual_address, 0, _MEMORY_KEY),
            packet.payload << 32 | offset if offset else 0,
            packet.message_length,
        )
        return header + semantic + bytes(packet.payload)

    def _delivery(self, packet: Packet, flags: int, offset: int, number: int) -> bytes:
        far = packet.flow_key.dest_qp & 0xFFFF
        psn, short = (self._first_psn + number) & 0xFFFFFFFF, (offset + 0x8000) % 0x10000 - 0x8000
        return _DELIVERY.pack(packet.opcode << 11 | flags, short, psn, far ^ 1, far)


def _units(size: int) -> int:
    return -(-size // uet.CREDIT_UNIT) & 0xFFFFFF
