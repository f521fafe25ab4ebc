"""The few netlink requests that are made while packets are flowing.

They are packed by hand, since pyroute2 takes longer over one than a pause may.
"""

import os
import socket
import struct

_HEADER = struct.Struct("=IHHII")
_TC_MESSAGE = struct.Struct("=BxxxiIII")
_ROUTE_MESSAGE = struct.Struct("=8BI")
_ERROR, _GET_ROUTE, _NEW_QDISC, _GET_QDISC = 2, 26, 36, 38
_REQUEST, _ACK, _ECHO = 1, 4, 8
_TCA_KIND, _TCA_OPTIONS, _TCA_STATS = 1, 2, 3
_RTA_DST, _RTA_SRC, _RTA_IIF, _RTA_OIF, _RTA_IP_PROTO, _RTA_SPORT, _RTA_DPORT = (
    1,
    2,
    3,
    4,
    27,
    28,
    29,
)
_PLUG_BUFFER, _PLUG_RELEASE_INDEFINITE = 0, 2
_TBF_PARAMETERS, _TBF_BURST, _ETHERNET = 1, 6, 1
_TBF_OPTIONS = struct.Struct("=xBH4xI12xI8x")  # struct tc_tbf_qopt: link, overhead, rate, limit
_QUEUE_LENGTH = struct.Struct("=28xI")  # in struct tc_stats


def plug_request(ifindex: int, handle: int, *, block: bool) -> bytes:
    action = struct.pack("=iI", _PLUG_BUFFER if block else _PLUG_RELEASE_INDEFINITE, 0)
    body = _TC_MESSAGE.pack(0, ifindex, handle, 0, 0)
    body += _attribute(_TCA_KIND, b"plug\0") + _attribute(_TCA_OPTIONS, action)
    return _message(_NEW_QDISC, _ACK, body)


def refill_request(ifindex: int, handle: int, burst: int, overhead: int, limit: int) -> bytes:
    """Changing a tbf fills its bucket. At a byte a second, nothing else does."""
    options = _attribute(_TBF_PARAMETERS, _TBF_OPTIONS.pack(_ETHERNET, overhead, 1, limit))
    options += _attribute(_TBF_BURST, struct.pack("=I", burst))
    body = _TC_MESSAGE.pack(0, ifindex, handle, 0, 0)
    body += _attribute(_TCA_KIND, b"tbf\0") + _attribute(_TCA_OPTIONS, options)
    return _message(_NEW_QDISC, _ACK, body)


class Netlink:
    """Bound to the namespace in which it is made."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)

    def ask(self, request: bytes) -> bytes:
        """The kernel answers before `send` returns, so this never waits."""
        self._socket.send(request)
        reply = self._socket.recv(8192, socket.MSG_DONTWAIT)
        if _HEADER.unpack_from(reply)[1] == _ERROR:
            [code] = struct.unpack_from("=i", reply, _HEADER.size)
            if code:
                raise OSError(-code, os.strerror(-code))
        return reply

    def queued_packets(self, ifindex: int, handle: int) -> int:
        reply = self.ask(_message(_GET_QDISC, _ECHO, _TC_MESSAGE.pack(0, ifindex, handle, 0, 0)))
        return int(_QUEUE_LENGTH.unpack_from(_find(reply, _TC_MESSAGE.size, _TCA_STATS))[0])

    def egress_of(self, ingress: int, addresses: bytes, protocol: int, ports: bytes) -> int:
        """The interface that ECMP gives to a packet. `ports` is empty unless it is TCP or UDP."""
        body = _ROUTE_MESSAGE.pack(socket.AF_INET, 32, 32, 0, 0, 0, 0, 0, 0)
        body += _attribute(_RTA_SRC, addresses[:4]) + _attribute(_RTA_DST, addresses[4:])
        body += _attribute(_RTA_IIF, struct.pack("=I", ingress))
        if ports or protocol == socket.IPPROTO_ICMP:
            body += _attribute(_RTA_IP_PROTO, bytes([protocol]))
        if ports:
            body += _attribute(_RTA_SPORT, ports[:2]) + _attribute(_RTA_DPORT, ports[2:])
        reply = self.ask(_message(_GET_ROUTE, 0, body))
        return int(struct.unpack("=I", _find(reply, _ROUTE_MESSAGE.size, _RTA_OIF))[0])


def _message(kind: int, flags: int, body: bytes) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, 0, 0) + body


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _find(reply: bytes, fixed_size: int, wanted: int) -> bytes:
    offset = _HEADER.size + fixed_size
    while offset < len(reply):
        length, kind = struct.unpack_from("=HH", reply, offset)
        if kind == wanted:
            return reply[offset + 4 : offset + length]
        offset += max(length, 4) + -length % 4
    raise OSError(f"the kernel's reply lacks attribute {wanted}")
