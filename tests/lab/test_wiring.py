"""What pyroute2 was asked to make, as `ip` reads it back. It skips unknown attributes silently."""

import json
import subprocess
import sys
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest

from testbed.linux import probes


@pytest.fixture(scope="module")
def lab():
    if missing := probes.missing_for_hybrid() or {"ifb"} & {*probes.missing_for_fabric()}:
        pytest.skip(f"this kernel or user lacks {', '.join(missing)}")
    script = Path(__file__).with_name("wired.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_both_ends_of_a_veth_have_their_settings(lab):
    for node, queues in (("h1", 8), ("leaf1", 1)):
        veths = [link for link in lab["nodes"][node]["link"] if link["ifname"] in lab["ports"]]
        assert veths
        for link in veths:
            assert (link["mtu"], link["gso_max_segs"], link["num_tx_queues"]) == (3000, 1, queues)
            assert link["address"].startswith("02:54:")
            assert "LOWER_UP" in link["flags"]
        assert len(lab["nodes"][node]["neigh"]) == len(veths)


def test_joined_prefixes_route_every_host_its_own_way_and_nothing_else(lab):
    ways = {}
    for route in lab["nodes"]["leaf1"]["route"]:
        hops = [lab["ports"][hop["dev"]] for hop in route.get("nexthops", [route])]
        ways |= dict.fromkeys(ip_network(route["dst"]), hops)
    expected = {f"h{n}": ["leaf1:spine1", "leaf1:spine2"] for n in range(5, 13)}
    expected |= {f"h{n}": [f"leaf1:h{n}"] for n in range(1, 5)} | {"h10": ["leaf1:spine2"]}
    assert ways == {ip_address(lab["hosts"][host]): hops for host, hops in expected.items()}


def test_a_switch_is_silent_and_a_host_has_its_least_timeout(lab):
    assert any(rule.get("action") == "blackhole" for rule in lab["nodes"]["leaf1"]["rule"])
    [route] = lab["nodes"]["h1"]["route"]
    assert route["metrics"][0]["rto_min"] == 200
