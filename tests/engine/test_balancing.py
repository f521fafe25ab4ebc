"""ECMP, flowlets, spraying and adaptive routing, and the NIC that bears reordering."""

import statistics
from unittest.mock import Mock

import pytest
from ai_fabrics import PAYLOAD_GBPS, among_all, codes, simulate
from support import findings, flow, tshark

from testbed import Error, api

LONGER = {"leaf1:spine1": {"delay": "3us"}}
SLOWER = {"leaf1:spine1": {"rate": "25G"}}
TOLERANT = {"recovery": "out_of_order"}


def uplink_bytes(results, spines):
    return [results["ports"][f"leaf1:spine{n + 1}"]["tx_bytes"] for n in range(spines)]


def sprayed(nic, overrides=LONGER, how="spray", traffic=None, **sections):
    sections |= {"switch": {"load_balancing": how}, "nic": nic, "overrides": overrides}
    return simulate((4, 2, 1), traffic or flow(), **{"duration": "500us"} | sections)


def ecmp_share(flows, uplinks, seed):
    """Of the line rate. The payload is small, so that a short window holds many packets."""
    pairs = flow(src=f"h1-h{flows}", dst=f"h{flows + 1}-h{2 * flows}", pattern="pairs")
    window = {"windows": {"steady": ["15us", "30us"]}}
    results = simulate((uplinks, 2, flows), pairs, seed=seed, duration="30us", measure=window)
    return results["groups"]["t"]["windows"]["steady"]["goodput_gbps"] / flows / PAYLOAD_GBPS


@pytest.mark.parametrize(("flows", "uplinks"), [(4, 4), (8, 4)])
def test_ecmp_gives_the_share_of_balls_in_bins(flows, uplinks):
    expected = uplinks / flows * (1 - (1 - 1 / uplinks) ** flows)
    shares = [ecmp_share(flows, uplinks, seed) for seed in range(100)]
    assert statistics.fmean(shares) == pytest.approx(expected, rel=0.05)


def test_spraying_over_unequal_paths_ruins_go_back_n_and_not_out_of_order():
    strict, tolerant = sprayed({}), sprayed(TOLERANT)
    assert strict["groups"]["t"]["goodput_gbps"] < 20
    assert "out_of_order" in findings(strict, "reordering")[0]["message"]
    assert codes(strict) == {"reordering"}
    assert tolerant["groups"]["t"]["goodput_gbps"] > 90
    assert (tolerant["totals"]["retransmitted_packets"], codes(tolerant)) == (0, set())
    assert max(uplink_bytes(tolerant, 4)) < 1.01 * min(uplink_bytes(tolerant, 4))


def test_the_reorder_distance_is_the_packets_sent_during_the_extra_delay():
    results = sprayed(TOLERANT, {"leaf1:spine1": {"delay": "11us"}})
    assert results["hosts"]["h2"]["reorder_distance_max"] == int(10e-6 * 100e9 / 8 / 4194)
    seen, sent = (results["groups"]["t"][key] for key in ("reordered_packets", "bytes_delivered"))
    assert seen == pytest.approx(sent / 4096 / 4, rel=0.03)
    assert sprayed(TOLERANT, how="ecmp")["totals"]["reordered_packets"] == 0


def test_a_window_shorter_than_the_reordering_costs_throughput():
    results = sprayed(TOLERANT | {"reorder_window": 16}, {"leaf1:spine1": {"delay": "11us"}})
    assert results["groups"]["t"]["goodput_gbps"] < 30
    assert "reorder_window" in findings(results, "reordering")[0]["message"]


def test_out_of_order_sends_only_what_was_lost_again():
    faults = [{"kind": "loss", "at": "leaf2:h2", "rate": 0.01, "stop": "300us"}]
    results = sprayed(TOLERANT, traffic=flow(size="8MB"), faults=faults, duration="2ms")
    assert results["groups"]["t"]["completed"] == 1
    assert results["totals"]["retransmitted_packets"] == results["totals"]["drops"] > 0


def test_every_packet_of_out_of_order_has_its_own_address():
    results = sprayed(TOLERANT, traffic=flow(size="20KB"), pcap=["h1"])
    fields = ("infiniband.bth.opcode", "infiniband.reth.va", "infiniband.reth.dmalen")
    rows = tshark(results.directory / "h1-leaf1.pcap", "infiniband.reth", *fields)
    expected = [(10, at, min(4096, 20_000 - at)) for at in range(0, 20_000, 4096)]
    assert [tuple(int(value, 0) for value in row) for row in rows] == expected


def test_adaptive_routing_avoids_a_slow_uplink_that_spraying_fills():
    pairs = flow(src="h1-h3", dst="h4-h6", pattern="pairs", size="2MB")
    blind, adaptive = (
        simulate((4, 2, 3), pairs, switch={"load_balancing": how}, nic=TOLERANT, overrides=SLOWER)
        for how in ("spray", "adaptive")
    )
    assert (
        blind["groups"]["t"]["goodput_gbps"] < 100 < 250 < adaptive["groups"]["t"]["goodput_gbps"]
    )
    assert findings(blind, "uplink_imbalance")[0]["where"] == ["leaf1:spine1"]
    assert "ecmp_collision" not in codes(blind)
    assert "uplink_imbalance" not in codes(adaptive)


@pytest.mark.parametrize(("gap", "paths"), [("25us", 4), ("15us", 1)])
def test_a_flowlet_moves_only_after_its_gap_and_keeps_its_order(gap, paths):
    results = sprayed({}, how="flowlet", traffic=flow(message="20KB", gap=gap), duration="1ms")
    assert sum(sent > 0 for sent in uplink_bytes(results, 4)) == paths
    assert results["totals"]["reordered_packets"] == 0


def test_many_sprayed_flows_still_have_paths_and_slowdowns():
    traffic = among_all("all_to_all", size="480KB")
    results = simulate((3, 8, 3), traffic, switch={"load_balancing": "spray"}, nic=TOLERANT)
    assert all(len(f["path"]) in (3, 5) and f["slowdown"] >= 1 for f in results["flows"])


def test_a_flow_sprayed_over_slower_links_is_held_against_all_of_them():
    results = sprayed(TOLERANT, {"spine*": {"rate": "40G"}}, traffic=flow(size="2MB"))
    assert results["flows"][0]["slowdown"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("traffic", "sections", "complaint"),
    [
        (flow(verb="read"), {"nic": TOLERANT}, "only a WRITE"),
        (flow(), {"overrides": {"h2": TOLERANT}}, "on h1 too"),
        (flow(), {"overrides": {"leaf1:h1": {"load_balancing": "spray"}}}, "whole switch"),
        (flow(), {"switch": {"load_balancing": "spray"}, "backend": "kernel"}, "one path"),
        (flow(), {"switch": {"fabric": "scheduled"}, "backend": "kernel"}, "no cells"),
        (flow(kind="uet"), {"backend": "kernel"}, "only RoCE"),
        (flow(kind="rxe"), {"nic": TOLERANT, "backend": "kernel"}, "use hybrid"),
        (flow(), {"nic": {"congestion_control": "nscc"}}, "only UET"),
        (flow(kind="uet"), {"overrides": {"h1": {"congestion_control": "rccc"}}}, "on h2 too"),
        (flow(kind="uet", entropies=100), {}, "power of two"),
        (flow(order="random"), {}, "collective"),
        (among_all("all_gather"), {}, "needs 'size'"),
        (among_all("all_gather", size=1), {}, "2 parts"),
        (among_all("all_gather", size="1MB", kind="iperf3"), {}, "cannot wait"),
        (flow(), {"switch": {"fabric": "scheduled", "trimming": True}}, "trims none"),
        (flow(), {"overrides": {"leaf1": {"fabric": "scheduled"}}}, "all switches or none"),
        (flow(), {"switch": {"fabric": "scheduled"}, "pcap": ["leaf1:spine1"]}, "cells"),
    ],
)
def test_what_cannot_work_is_refused(traffic, sections, complaint):
    with pytest.raises(Error, match=complaint):
        simulate((2, 2, 1), traffic, **sections)


def test_a_sprayed_flow_keeps_one_row_for_each_path_through_a_change_of_routes(monkeypatch):
    monkeypatch.setattr(api, "Evidence", evidence := Mock(wraps=api.Evidence))
    down = {"kind": "link_down", "at": "leaf1:spine1", "start": "9us", "stop": "20us"}
    sprayed(TOLERANT, {}, faults=[down | {"reroute": "1us"}], duration="60us")
    crossings = evidence.call_args.args[2].crossings
    uplinks = [one.egress for one in crossings if one.ingress == "leaf1:h1"]
    assert sorted(uplinks) == [f"leaf1:spine{n}" for n in (1, 2, 3, 4)]
