"""The options that the frame senders beside this file share, and the sending itself."""

import argparse
import socket
import time
from collections.abc import Iterable

from scapy.packet import Packet
from scapy.utils import wrpcap


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    target = options.add_mutually_exclusive_group(required=True)
    target.add_argument("--interface", help="send here, which needs CAP_NET_RAW")
    target.add_argument("--pcap", help="write the frames to this file instead")
    options.add_argument("--source-mac", default="02:00:00:00:00:01")
    options.add_argument("--count", type=int, default=1, help="frames to send")
    options.add_argument("--interval", type=float, default=0, help="seconds between them")
    return options


def emit(frames: Iterable[Packet], options: argparse.Namespace) -> None:
    if options.pcap:
        wrpcap(options.pcap, list(frames))
        return
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.bind((options.interface, 0))
        for frame in frames:
            link.send(bytes(frame))
            time.sleep(options.interval)
