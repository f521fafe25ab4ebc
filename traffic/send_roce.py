"""Sends RoCEv2 SEND packets with a true ICRC. Nothing answers them: they are a load for queues."""

from emit import emit, parser
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

_SEND_ONLY = 0x04
_ROCE_PORT = 4791
_ECT = 2


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--source", required=True, help="IPv4 address")
    arguments.add_argument("--destination", required=True, help="IPv4 address")
    arguments.add_argument("--gateway-mac", required=True, help="of the next hop")
    arguments.add_argument("--dscp", type=int, default=26)
    arguments.add_argument("--payload", type=int, default=1024, help="bytes")
    arguments.add_argument("--queue-pair", type=int, default=0x11)
    options = arguments.parse_args()
    padding = -options.payload % 4
    frames = (
        Ether(src=options.source_mac, dst=options.gateway_mac)
        / IP(
            src=options.source,
            dst=options.destination,
            tos=options.dscp << 2 | _ECT,
            id=psn & 0xFFFF,
            flags="DF",
        )
        / UDP(sport=0xC000, dport=_ROCE_PORT, chksum=0)
        / BTH(opcode=_SEND_ONLY, padcount=padding, dqpn=options.queue_pair, psn=psn & 0xFFFFFF)
        / bytes(options.payload + padding)
        for psn in range(options.count)
    )
    emit(frames, options)


if __name__ == "__main__":
    main()
