"""A small scenario that names a file of every kind, and ways to watch a sweep of it."""

import csv
import time

from support import sample_config

SMALL = """\
backend: sim
topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 3}
switch: {flow_control: none, buffer: 1MB, ecn: {min: 20KB, max: 80KB, probability: 0.5}}
nic: {congestion_control: dcqcn}
traffic:
  incast: {from: h1-h2, to: h3, size: 200KB}
expect: [totals.drops == 0]
"""
WITH_FILES = """\
backend: sim
topology:
  leaf_spine: {spines: 0, leaves: 1, hosts_per_leaf: 3}
switch: {config: {file: switch.txt, like: 1/8}}
nic: {congestion_control: {name: "my cc/cc.py:Held", meeting: "%s", act: none}}
traffic:
  trace: {file: ../flows.txt}
  random: {from: all, pattern: poisson, load: 0.2, sizes: sizes.txt, stop: 10us}
"""
# Through `meeting`, a test sees which processes have begun a run, and holds them there.
CONTROL = """\
import os, time
from pathlib import Path
import testbed

class Held(testbed.CongestionControl):
    def __init__(self, meeting, act):
        print("a user's class may print")
        Path(meeting, f"{os.getpid()}.{os.getppid()}").write_text(__file__)
        if act == "die":
            os._exit(9)
        if act == "raise":
            raise RuntimeError("=as asked")
        for _ in range(6000):
            if act == "hold" and Path(meeting, "hold").exists():
                time.sleep(0.05)
"""


def scenario_with_files(root):
    folder, meeting = root / "client" / "lab", root / "meeting"
    for made in (folder / "my cc", meeting):
        made.mkdir(parents=True)
    (folder / "my cc/cc.py").write_text(CONTROL)
    (folder / "switch.txt").write_text(sample_config("onyx") + "username a password 7 s3cr3t\n")
    (folder / "sizes.txt").write_text("1000 0\n9000 100\n")
    (folder.parent / "flows.txt").write_text("1\n0 1 3 100 12345 0\n")
    (folder / "s.yaml").write_text(WITH_FILES % meeting)
    return folder / "s.yaml", meeting


def rows_of(file):
    with file.open(newline="") as text:
        return list(csv.DictReader(text))


def runners_at(meeting):
    """Each one's id, and its worker's."""
    return dict(map(int, file.name.split(".")) for file in meeting.glob("*.*"))


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
