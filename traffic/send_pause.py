"""Sends IEEE 802.3x pause frames, which stop every priority of a link."""

from emit import emit, parser
from scapy.contrib.mac_control import MACControl, MACControlPause
from scapy.layers.l2 import Ether


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--quanta", type=int, default=65535, help="of 512 bit times; 0 resumes")
    options = arguments.parse_args()
    header = Ether(src=options.source_mac, dst=MACControl.DEFAULT_DST_MAC)
    emit([header / MACControlPause(pause_time=options.quanta)] * options.count, options)


if __name__ == "__main__":
    main()
