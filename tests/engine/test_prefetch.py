"""The prefetcher casts without checks, and looks only when thousands of events are pending."""

import os
import subprocess
import sys

import pytest

from testbed import run
from testbed.core.compiled import is_compiled
from testbed.engine.host_port import HostLane, HostPort
from testbed.engine.packet import Packet
from testbed.engine.switch.buffer import Group, LosslessGroup
from testbed.engine.switch.forwarding import Hop, SwitchPort
from testbed.engine.switch.queue import Queue

REAL_FRAMES_OVER_SEVERAL_WAYS = """
from testbed.api import prepare
from testbed.engine.network import Network
from testbed.engine.packet import FlowKey
from testbed.engine.real.cable import Cable
from testbed.engine.real.stream import Exit, Stream
from testbed.engine.prefetch import enable_prefetch
from testbed.engine.workload import Workload

fabric = prepare({
    "topology": {"leaf_spine": {"spines": 2, "leaves": 2, "hosts_per_leaf": 1}},
    "switch": {"load_balancing": "spray"},
    "traffic": {"a": {"kind": "roce", "from": "h1", "to": "h2", "size": "1KB"}},
}).fabric
network = Network(fabric, Workload(fabric, [], {"h1": 1, "h2": 2}, 1).nics, 1)
enable_prefetch(network.clock, 256)
cable = Cable(network.nics["h1"], bytes(6), 100_000, 0)
streams = []
for port in range(20):
    flow_key = FlowKey(1, 2, port, 0, 7)
    flow_key.route(fabric.nics["h1"], fabric.nics["h2"], 7)
    streams.append(Stream(flow_key, cable, Exit(None, None)))
for number in range(2000):
    streams[number % 20].take(bytes(100), -1, 1000 * number)
network.clock.run_until(10**9)
print(network.nics["h2"].delivered)
"""


def test_the_prefetcher_does_not_take_a_real_frames_stream_for_a_switch_port():
    # This allocator fills what lies beyond an object with bytes that make no valid pointer.
    environment = os.environ | {"PYTHONMALLOC": "debug"}
    command = [sys.executable, "-c", REAL_FRAMES_OVER_SEVERAL_WAYS]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (0, "2000\n"), ended.stderr


@pytest.mark.parametrize("case", ["ecmp", "adaptive", "uet", "scheduled"])
def test_the_prefetcher_changes_no_result(case, monkeypatch):
    changes = {"case": case, "traffic.job.size": "500KB"}
    plain = run("ai-fabric", changes)
    monkeypatch.setattr("testbed.engine.network._FEWEST_TO_PREFETCH", 1)
    assert run("ai-fabric", changes)["ports"] == plain["ports"]


@pytest.mark.parametrize(
    "kind", [Packet, Hop, Queue, Group, LosslessGroup, SwitchPort, HostPort, HostLane]
)
def test_what_every_packet_touches_starts_on_a_cache_line(kind):
    if not is_compiled():
        pytest.skip("the engine is not compiled: run scripts/setup --dev")
    objects = [kind.__new__(kind) for _ in range(8)]
    assert {id(one) % 64 for one in objects} == {0}
