"""Runs as root. Prints a lab's links and routes. It only asks the kernel, and sends nothing."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import operating
from operating import shown

from testbed.linux.journal import Journal
from testbed.linux.lab import BLOCKS
from testbed.linux.processes import Identity, wait_until

FOLDER = Path(sys.argv[1])
OUTSIDE = "198.19.254.1"  # in no lab's block
SCENARIO = {
    "backend": "kernel",
    "topology": {"links": [["h1", "Named"], ["Named", "h2"]]},
    "traffic": {"Named": {"kind": "exec", "from": "h1", "rdma": True, "command": ["sleep", "900"]}},
}


def listed(*words):
    return json.loads(shown("ip", "-json", *words)[0])


def has_route(*source):
    argv = ["ip", "route", "get", OUTSIDE, *source]
    return subprocess.run(argv, capture_output=True, check=False).returncode == 0


def ways_out(journal):
    address, link = str(BLOCKS[journal.slot][1]), journal.entries("link")[0]
    return {
        "namespaces": {
            name: {
                "links": [link["ifname"] for link in listed("-n", name, "link")],
                "routes": listed("-n", name, "-4", "route", "show", "table", "all"),
            }
            for name in journal.entries("namespace")
        },
        "from_the_machine": has_route(),
        "from_an_rdma_host": has_route("from", address),
        "forwarding": Path(f"/proc/sys/net/ipv4/conf/{link}/forwarding").read_text().strip(),
    }


path, log = FOLDER / "lab.yaml", FOLDER / "log"
path.write_text(json.dumps(SCENARIO))
log.touch()
shown("ip", "route", "add", OUTSIDE, "dev", "lo")  # It stands for the machine's default route.
run = Identity.of(operating.start_command(log, "run", path, "--out", FOLDER / "out"))
try:
    wait_until(lambda: "running" in log.read_text() or not run.alive(), 300)
    print(json.dumps(ways_out(next(j for j in Journal.all() if run in j.processes("owner")))))
finally:
    os.kill(run.pid, signal.SIGINT)
    operating.status_of(run.pid)
    shown("ip", "route", "del", OUTSIDE, "dev", "lo")
