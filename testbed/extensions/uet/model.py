"""Ultra Ethernet Transport on the wire, and its settings.

The headers are those of the UEC's reference provider (uet-ref-prov, uet_pkt_hdr.h).
"""

from dataclasses import dataclass

from testbed.core.wire import ETHERNET_HEADER

UET_PORT = 4793

# Packet types of the delivery sublayer. Those of requests that carry a credit target end in CC.
RUD, ROD, ACK, NACK, CONTROL, RUD_CC, ROD_CC = 2, 3, 8, 10, 11, 13, 14
# A NACK code beside those of trimming in `wire`, and the types of control packet.
OUT_OF_ORDER = 13
CREDIT, CREDIT_REQUEST = 7, 8

_UP_TO_UDP = ETHERNET_HEADER + 20 + 8
REQUEST_HEADERS = _UP_TO_UDP + 12 + 44  # delivery and standard semantic header
CREDIT_TARGET = 4
ACK_FRAME = _UP_TO_UDP + 32
SHORTEST_FRAME = 60  # NACKs and control packets are padded to it
SACK_BITS = 64
CREDIT_UNIT = 256
MOST_ENTROPIES = 1 << 14
MOST_OUTSTANDING = 1 << 14  # packets: offsets between PSNs have 16 bits, with a sign


@dataclass(frozen=True)
class UetDelivery:
    ordered: bool
    entropy: str
    entropies: int
