"""Reads from a frame's headers whose it is."""

import socket
from collections.abc import Mapping

from testbed.linux.agent.conversations import (
    Conversation,
    Conversations,
    Key,
    RoceConversation,
    TcpConversation,
)
from testbed.linux.lab import Lab
from testbed.model.opcodes import FIRST_SYNTHETIC_QP
from testbed.model.wire import ROCE_PORT

HEADERS = 60  # the bytes that the agent keeps of a frame
IPV4 = b"\x08\x00"

_TCP, _UDP = int(socket.IPPROTO_TCP), int(socket.IPPROTO_UDP)
_ROCE_PORT = ROCE_PORT.to_bytes(2)


def hosts_by_address(lab: Lab) -> dict[bytes, str]:
    return {address.packed: host for host, address in lab.addresses.items()}


def ends_of(frame: bytes) -> tuple[bytes, bytes]:
    """Its TCP or UDP ports, and the destination's queue pair. Either may be empty."""
    protocol = frame[23]
    later_fragment = frame[20] & 0x1F or frame[21]
    ports = frame[34:38] if protocol in (_TCP, _UDP) and not later_fragment else b""
    return ports, frame[47:50] if protocol == _UDP and ports[2:] == _ROCE_PORT else b""


def conversation_of(
    known: Conversations, hosts: Mapping[bytes, str], frame: bytes, ports: bytes, queue_pair: bytes
) -> Conversation | None:
    """None unless the frame is of a real program's RoCE or TCP."""
    src, dst = hosts.get(frame[26:30]), hosts.get(frame[30:34])
    connection, source_port = int.from_bytes(queue_pair or ports[2:]), int.from_bytes(ports[:2])
    if not src or not dst:
        return None
    if queue_pair and connection < FIRST_SYNTHETIC_QP:
        return known.setdefault(Key(src, dst, 0, connection), RoceConversation())
    if frame[23] == _TCP and source_port:
        return known.setdefault(Key(src, dst, source_port, connection), TcpConversation())
    return None
