"""A SwitchML worker on a plain UDP socket. It all-reduces int32 values and checks the sums.

Each worker's values follow from its rank, so that every worker can work the sums out for itself.
"""

import argparse
import socket
import struct
import sys
import time

# All workers must send from one port: the switch answers them all at that of the last to arrive.
_PORT = 0xBEE0
_HEADER = struct.Struct("!BBIHbb")  # type and size, job, packet id, set and slot, exponents
_TYPE_AND_SIZE = {256: 0x11, 1024: 0x13}
_MASK = 0xFFFFFFFF


class Worker:
    def __init__(self, options: argparse.Namespace, link: socket.socket) -> None:
        self._options, self._link = options, link
        self._values = struct.Struct(f"!{options.payload // 4}I")
        self._packets = -(-options.size // options.payload)
        self._slots = min(options.slots, self._packets)
        self._awaited: dict[int, float] = {}  # when each packet was sent, oldest first
        self.wrong_elements = self.retransmissions = 0

    def run(self) -> bool:
        """False if it gave up."""
        for number in range(self._slots):
            self._send(number)
        give_up_at = time.monotonic() + self._options.patience
        while self._awaited and time.monotonic() < give_up_at:
            oldest, sent_at = next(iter(self._awaited.items()))
            wait = sent_at + self._options.timeout - time.monotonic()
            self._link.settimeout(max(wait, 0))
            try:
                if self._take(self._link.recv(2048)):
                    give_up_at = time.monotonic() + self._options.patience
            except (TimeoutError, BlockingIOError):
                self.retransmissions += 1
                self._send(oldest)
        return not self._awaited

    def _send(self, number: int) -> None:
        turn, slot = divmod(number, self._slots)
        kind = _TYPE_AND_SIZE[self._options.payload]
        header = _HEADER.pack(kind, 0, number, (turn & 1) << 15 | slot, 0, 0)
        self._link.send(header + self._values.pack(*self._block(number, self._options.rank + 1)))
        self._awaited.pop(number, None)
        self._awaited[number] = time.monotonic()

    def _take(self, result: bytes) -> bool:
        number = _HEADER.unpack_from(result)[2]
        if self._awaited.pop(number, None) is None:
            return False
        if number + self._slots < self._packets:
            self._send(number + self._slots)
        workers = self._options.workers
        expected = self._block(number, workers * (workers + 1) // 2)
        sums = self._values.unpack_from(result, _HEADER.size)
        self.wrong_elements += sum(a != b for a, b in zip(sums, expected, strict=True))
        return True

    def _block(self, number: int, factor: int) -> list[int]:
        width = self._options.payload // 4
        places = range(number * width + 1, (number + 1) * width + 1)
        return [place * 0x9E3779B1 * factor & _MASK for place in places]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--switch", required=True, help="IPv4 address")
    parser.add_argument("--rank", type=int, required=True, help="from 0")
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--size", type=int, default=65536, help="bytes, sent in whole payloads")
    parser.add_argument("--payload", type=int, choices=_TYPE_AND_SIZE, default=256)
    parser.add_argument("--slots", type=int, default=32)
    parser.add_argument("--timeout", type=float, default=1.0, help="seconds until it sends again")
    parser.add_argument("--patience", type=float, default=30.0, help="seconds without a result")
    options = parser.parse_args()
    if min(options.size, options.slots, options.timeout, options.patience) <= 0:
        parser.error("--size, --slots, --timeout and --patience must be above zero")
    if not 0 <= options.rank < options.workers:
        parser.error("--rank must be below --workers")
    return options


def main() -> None:
    options = _options()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.bind(("", _PORT))
        link.connect((options.switch, _PORT))
        worker = Worker(options, link)
        finished = worker.run()
    print(f"wrong_elements {worker.wrong_elements}\nretransmissions {worker.retransmissions}")
    if not finished:
        sys.exit(f"no result came for {options.patience:g} s")
    if worker.wrong_elements:
        sys.exit(f"{worker.wrong_elements} elements were wrong")


if __name__ == "__main__":
    main()
