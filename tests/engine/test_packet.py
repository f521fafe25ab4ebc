"""A compiled packet's narrow fields hold all that the limits allow."""

import pytest

from testbed.core.opcodes import CNP, PSN_MASK, SEQUENCE_NAK
from testbed.core.wire import TTL, UNTAGGED
from testbed.engine.packet import FlowKey, Packet
from testbed.extensions.uet.model import MOST_ENTROPIES, MOST_OUTSTANDING


@pytest.mark.parametrize(
    ("field", "extreme"),
    [
        ("psn", PSN_MASK),
        ("opcode", CNP),
        ("syndrome", SEQUENCE_NAK),
        ("hops", TTL),
        ("pcp", UNTAGGED),
        ("payload", 65_535),  # of IP
        ("entropy", MOST_ENTROPIES - 1),
        ("sack_offset", MOST_OUTSTANDING),
    ],
)
def test_a_field_holds_its_extreme_value(field, extreme):
    packet = Packet(FlowKey(0xFFFFFFFF, 0xFFFFFFFF, 0xFFFF, 63, PSN_MASK), 0, 0)
    setattr(packet, field, extreme)
    assert getattr(packet, field) == extreme
