"""ping_pong.py client|server ADDRESS poll|sleep: the client prints its mean round trip, in s."""

import contextlib
import socket
import sys
import time

ROLE, ADDRESS, WAITING = sys.argv[1:]
EXCHANGES = 30


def receive(line):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return line.recvfrom(16)
    sys.exit("nothing came")


with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as line:
    line.settimeout(0 if WAITING == "poll" else 60)
    if ROLE == "server":
        line.bind((ADDRESS, 7000))
        for _ in range(EXCHANGES):
            line.sendto(*receive(line))
    else:
        began = time.monotonic()
        for _ in range(EXCHANGES):
            line.sendto(b"x", (ADDRESS, 7000))
            receive(line)
        print((time.monotonic() - began) / EXCHANGES)
