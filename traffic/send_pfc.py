"""Sends IEEE 802.1Qbb frames, which pause the priorities that they name."""

from emit import emit, parser
from scapy.contrib.mac_control import MACControl, MACControlClassBasedFlowControl
from scapy.layers.l2 import Ether


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--priority", type=int, nargs="+", choices=range(8), default=[3])
    arguments.add_argument("--quanta", type=int, default=65535, help="of 512 bit times; 0 resumes")
    options = arguments.parse_args()
    fields: dict[str, int] = {}
    for priority in options.priority:
        fields |= {f"c{priority}_enabled": 1, f"c{priority}_pause_time": options.quanta}
    header = Ether(src=options.source_mac, dst=MACControl.DEFAULT_DST_MAC)
    emit([header / MACControlClassBasedFlowControl(**fields)] * options.count, options)


if __name__ == "__main__":
    main()
