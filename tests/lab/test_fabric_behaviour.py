"""Links, ECMP, pauses and marking, each measured against what the scenario asked for."""

from pathlib import Path

import pytest
from support import ROOT, findings, flow, one_switch, report_text, tshark


def test_links_have_their_rate_delay_and_mtu(testbed):
    links = [["h1", "s1"], ["s1", "s2", {"rate": "25G", "length": "990m"}], ["s2", "h2"]]
    links += [["h3", "s1", {"mtu": 1500}], ["h4", "s1"], ["h5", "s1"], ["h6", "s2"]]
    traffic = {
        "ping": flow(kind="ping", src="h5", dst="h6", count=3, dscp=48),
        "long": flow(size="1MB", start="100us"),
        "small_mtu": flow(src="h3", dst="h4", size="200KB", rate="10G", verb="send"),
    }
    results = testbed.run({"topology": {"links": links}, "traffic": traffic}, backend="kernel")
    assert results.passed, report_text(results)
    groups = results["groups"]
    assert groups["ping"]["rtt_us_p50"] == pytest.approx(2 * (1 + 5 + 1), rel=0.04)
    assert groups["long"]["finish_us"] == pytest.approx(10**6 * 8 / 24.51e3 + 14.7, rel=0.02)
    assert groups["long"]["slowdown_p99"] == pytest.approx(1, abs=0.02)
    assert groups["small_mtu"]["slowdown_p99"] == pytest.approx(1, abs=0.02)
    assert results["ports"]["s1:h4"]["tx_bytes"] == 200_000 + 196 * 58


def test_ecmp_spreads_queue_pairs_and_every_packet_is_accounted_for_at_the_deadline(testbed):
    topology = {"leaf_spine": {"spines": 3, "leaves": 2, "hosts_per_leaf": 1}}
    scenario = {"topology": topology, "duration": "60us", "traffic": {"a": flow(qps=48)}}
    results = testbed.run(scenario, {"overrides.h2.rate": "50G"}, backend="kernel")
    assert results.passed, report_text(results)
    for spine in ("spine1", "spine2", "spine3"):
        uplink = results["ports"][f"leaf1:{spine}"]
        assert uplink["tx_bytes"] > 0
        assert uplink["peak_queue_bytes"] > 4096  # The agent foresaw the kernel's choice.
    totals = results["totals"]
    assert totals["packets_sent"] - totals["packets_delivered"] == totals["packets_in_flight"] > 0


@pytest.mark.thorough
def test_what_is_on_a_long_cable_at_the_deadline_is_in_flight_and_not_dropped(testbed):
    scenario = one_switch(
        2,
        {"a": flow()},
        duration="30us",
        switch={"flow_control": "none", "buffer": "30KB"},
        overrides={"h1": {"delay": "10us"}},
    )
    results = testbed.run(scenario)
    assert (results.passed, results["totals"]["drops"]) == (True, 0), report_text(results)
    assert results["totals"]["packets_in_flight"] >= 10e-6 * 100e9 / 8 / 4178
    assert testbed.run(scenario, {"overrides.h2.rate": "25G"})["totals"]["drops"] > 0


@pytest.mark.thorough
def test_a_long_pause_is_refreshed_before_it_expires(testbed):
    scenario = one_switch(
        2,
        {"a": flow(size="200KB")},
        switch={"buffer": "100KB", "pfc": {"xoff": "20KB", "quanta": 2000}},
        overrides={"h2": {"rate": "10G"}},
    )
    results = testbed.run(scenario, pcap=["leaf1:h1"])
    assert (results.passed, results["totals"]["drops"]) == (True, 0), report_text(results)
    pcap = results.directory / "leaf1-h1.pcap"
    frames = tshark(pcap, "macc", "frame.time_epoch", "macc.cbfc.pause_time.c3")
    assert [quanta for _, quanta in frames[:5]] == ["2000"] * 5
    assert float(frames[4][0]) - float(frames[0][0]) == pytest.approx(2 * 10.24e-6, rel=0.1)

    twin = testbed.run(scenario, {"nic.flow_control": "none"})
    assert twin["ports"]["leaf1:h2"]["drops"] > 0
    assert findings(twin, "flow_control_mismatch")[0]["where"] == ["leaf1:h1", "h1:leaf1"]
    assert twin.exit_status == 1


def test_a_pause_from_the_scapy_sender_expires_by_itself(testbed):
    sender = ["{python}", ROOT / "traffic/send_pfc.py", "--interface", "{interface}"]
    traffic = {
        "pfc": {
            "kind": "exec",
            "from": "h2",
            "command": [*sender, "--quanta", "1000"],
            "raw_sockets": True,
        }
    }
    # A sleeping command keeps the lab up until the pause has run out.
    traffic["pfc"]["command"] += ["--interval", "1"]
    results = testbed.run(one_switch(2, traffic, duration="1s"))
    assert results.passed, Path(results["groups"]["pfc"]["client"]["stderr"]).read_text()
    port = results["ports"]["leaf1:h2"]
    assert (port["pause_rx"], results["totals"]["packets_sent"]) == (1, 0)
    assert port["priorities"]["3"]["paused_us"] == pytest.approx(5.12, rel=0.25)


@pytest.mark.thorough
def test_red_marks_the_share_that_was_asked_for(testbed):
    """PFC holds the queue at about 125 KB, half-way up a ramp to 60%."""
    scenario = one_switch(
        2,
        {"a": flow(size="1500KB")},
        topology={"link": {"rate": "10G", "delay": "100ns", "mtu": 1500}},
        switch={
            "pfc": {"xoff": "122KB", "xon": "121KB"},
            "ecn": {"min": "25KB", "max": "225KB", "probability": 0.6},
        },
        overrides={"h2": {"rate": "5G"}},
    )
    results = testbed.run(scenario)
    assert results.passed, report_text(results)
    # The first 250 packets fill the queue, and the middle one of those sees half the depth.
    assert results["totals"]["ecn_marks"] == pytest.approx(0.3 * (1465 - 150), rel=0.25)
    assert results["totals"]["cnps"] == 0


@pytest.mark.thorough
def test_a_deadlock_in_a_ring_is_named(testbed):
    numbers = range(1, 6)
    links = [[f"h{n}", f"s{n}"] for n in numbers] + [[f"s{n}", f"s{n % 5 + 1}"] for n in numbers]
    two_hops_on = flow(src="h1-h5", dst=["h3-h5", "h1-h2"], pattern="pairs")
    scenario = {"topology": {"links": links}, "duration": "100us", "traffic": {"a": two_hops_on}}
    results = testbed.run(scenario, {"switch.pfc.xoff": "10KB"}, backend="kernel")
    [finding] = findings(results, "pfc_deadlock")
    assert finding["where"] == [f"s{n}:s{n % 5 + 1}" for n in numbers]
    assert results.exit_status == 1


def test_too_little_headroom_is_not_called_lossless(testbed):
    traffic = {"a": flow(src="h1-h2", dst="h3", size="300KB")}
    results = testbed.run(one_switch(3, traffic, switch={"pfc": {"xoff": "30KB", "headroom": 0}}))
    assert (results.exit_status, results["totals"]["lossless"]) == (1, False)
    assert (
        "required 62.93 KB, configured 0 B, peak"
        in findings(results, "headroom_too_small")[0]["message"]
    )


def test_a_small_mtu_is_counted_apart_from_congestion(testbed):
    scenario = one_switch(
        4,
        {"out": flow(size="8KB"), "in": flow(src="h3", dst="h4", size="8KB")},
        nic={"timeout": "10us", "retries": 2},
        overrides={"leaf1:h[23]": {"mtu": 1500}},
    )
    results = testbed.run(scenario)
    assert results["totals"]["drops_by_cause"] == {"mtu": 12}, report_text(results)
    assert [f["where"] for f in findings(results, "mtu_mismatch")] == [["leaf1:h2"], ["leaf1:h3"]]
    assert all(q["drops"] is None for q in results["ports"]["leaf1:h3"]["priorities"].values())
    assert "retries ran out" in findings(results, "incomplete")[0]["message"]


@pytest.mark.parametrize("kind", ["roce", pytest.param("rxe", marks=pytest.mark.thorough)])
def test_too_small_a_time_scale_gives_status_4_and_a_scale_that_works(testbed, kind):
    scenario = one_switch(3, {"a": flow(kind=kind, src="h1-h2", dst="h3", size="500KB")})
    hurried = testbed.run(scenario, {"time_scale": 10})
    assert (hurried.exit_status, hurried["run"]["trusted"]) == (4, False)
    scale = hurried["run"]["suggested_time_scale"]
    assert f"--set time_scale={scale}" in report_text(hurried)
    assert "Goodput" not in report_text(hurried)
    assert "LOSSLESS" not in report_text(hurried)
    if kind == "roce":
        # The saved results run again, with the scale that they suggest.
        calm = testbed.run(hurried.directory / "results.json", {"time_scale": scale})
        assert calm.passed, report_text(calm)
