"""A blocking UDP sender and its receiver, for `exec` traffic. The sender prints JSON."""

import json
import socket
import sys
import time

PORT, SIZE, SO_RCVBUFFORCE = 9000, 4000, 33


def receive():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 10**7)
        link.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
        link.bind(("", PORT))
        seen = {"received": 0, "marked": 0, "dscps": []}
        while True:
            data, [(_, _, tos)], _, sender = link.recvmsg(SIZE, 64)
            if data == b"?":
                link.sendto(json.dumps(seen).encode(), sender)
                continue
            seen["received"] += data == data[:1] * SIZE
            seen["marked"] += tos[0] & 3 == 3
            seen["dscps"] = sorted({*seen["dscps"], tos[0] >> 2})


def send(peer, count):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 100_000)
        link.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 2)
        link.connect((peer, PORT))
        times = []
        for number in range(int(count)):
            link.send(bytes([number % 256]) * SIZE)
            times.append(time.monotonic())
        longest_s, sent = max((times[n] - times[n - 1], n) for n in range(1, len(times)))
        link.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 0)
        link.settimeout(1)
        for _ in range(60):
            try:
                link.send(b"?")
                answer = json.loads(link.recv(1000))
            except TimeoutError:
                continue
            print(json.dumps({"longest_wait_s": longest_s, "sent_before_it": sent, **answer}))
            return


if sys.argv[1:]:
    send(*sys.argv[1:])
else:
    receive()
