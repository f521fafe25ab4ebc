"""late_reader.py client|server ADDRESS: bursts of TCP for a server that reads them too late."""

import socket
import sys
import time

ROLE, ADDRESS = sys.argv[1:]
BURSTS, BURST = 12, 12_000

if ROLE == "server":
    with socket.create_server((ADDRESS, 7000)) as listener, listener.accept()[0] as line:
        line.settimeout(60)
        time.sleep(3)
        assert len(line.makefile("rb").read(BURSTS * BURST)) == BURSTS * BURST
else:
    with socket.create_connection((ADDRESS, 7000), 60) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(BURSTS):
            line.sendall(bytes(BURST))
            time.sleep(0.15)
        line.recv(1)
