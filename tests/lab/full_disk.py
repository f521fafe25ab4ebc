"""Runs as root. Overwrites a run on a small disk in several ways, and prints how each ended."""

import json
import os
import sys
from pathlib import Path

from operating import shown

import testbed

DISK = Path(sys.argv[1])
SCENARIO = {
    "topology": {"leaf_spine": {"spines": 0, "leaves": 1, "hosts_per_leaf": 2}},
    "traffic": {"a": {"from": "h1", "to": "h2", "size": "200KB"}},
    "time_scale": 1000,
}


def contents():
    return {file: file.read_bytes() for file in (DISK / "out").iterdir()}


def attempt(backend="sim", **options):
    before = contents()
    try:
        testbed.run(SCENARIO, backend=backend, out=DISK / "out", overwrite=True, **options)
    except testbed.Error as error:
        return {"status": error.exit_status, "said": str(error), "spared": contents() == before}
    return {"status": 0}


def leave_free(size):
    (DISK / "filler").write_bytes(b"")
    disk = os.statvfs(DISK)
    (DISK / "filler").write_bytes(bytes(disk.f_bavail * disk.f_bsize - size))


shown("mount", "-t", "tmpfs", "-o", "size=16m", "small", DISK)
testbed.run(SCENARIO, backend="sim", out=DISK / "out")
report = {"room": attempt()}
leave_free(8192)
report |= {"results": attempt(), "capture": attempt(pcap=["h1"])}
report["live_capture"] = attempt("hybrid", pcap=["h1"], vm="never")
leave_free(0)
report["from_the_start"] = attempt()
shown("mount", "-o", "remount,ro", DISK)
report["read_only"] = attempt()
print(json.dumps(report))
