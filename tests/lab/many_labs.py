"""Runs as root. Builds many labs from this one process, and prints what it held after each."""

import gc
import json
import os
import sys
import threading
from pathlib import Path

import operating

import testbed

BACKEND, COUNT = sys.argv[1], int(sys.argv[2])
SCENARIO = {
    "topology": {"leaf_spine": {"spines": 0, "leaves": 1, "hosts_per_leaf": 2}},
    "traffic": {
        "a": {"kind": "exec", "from": "h1", "command": ["true"], "rdma": BACKEND == "kernel"}
    },
    "duration": "1s",
    "time_scale": 20000,
}


def held():
    threads = sum(1 for _ in Path("/proc/self/task").iterdir()), threading.active_count()
    descriptors = sorted(int(fd.name) for fd in Path("/proc/self/fd").iterdir())
    state = {"threads": threads, "descriptors": descriptors, **operating.machine_state()}
    try:
        return state | {"children": os.waitpid(-1, os.WNOHANG)}
    except ChildProcessError:
        return state


if BACKEND == "kernel":
    operating.probe_only_once()
gc.disable()  # What only the collector would close is leaked too.
with operating.own_temporary_folder():
    for _ in range(COUNT):
        results = testbed.run(SCENARIO, backend=BACKEND, vm="never")
        assert results["groups"]["a"]["completed"] == 1, results["findings"]
        print(json.dumps(held()))
