"""Vendor text on the live backends."""

from support import flow, one_switch, report_text, sample_config


def test_tc_applies_what_it_can_and_the_rest_is_listed_with_its_line(testbed):
    traffic = {
        "incast": flow(src="h1-h2", dst="h3", size="400KB"),
        "ecn": {"kind": "exec", "from": "h1", "command": ["cat", "/proc/sys/net/ipv4/tcp_ecn"]},
    }
    switch = {"config": {"file": "sw.txt", "text": sample_config("onyx"), "like": "1/5"}}
    nic = {"config": {"text": sample_config("host")}}
    link = {"link": {"length": "5m"}}
    # A run with a command of its own is not repeated, so the scale must allow for a busy machine.
    data = one_switch(3, traffic, switch=switch, nic=nic, topology=link, time_scale=40_000)
    results = testbed.run(data)
    assert results.passed, report_text(results)
    totals, group = results["totals"], results["ports"]["leaf1:h1"]["priorities"]["3"]
    assert (totals["drops"], totals["pause_frames"] > 0, totals["ecn_marks"] > 0) == (0, True, True)
    assert (group["xoff_bytes"], group["headroom_configured_bytes"]) == (100_000, 60 * 1024)
    listed = [line.partition("):")[0] for line in results["run"]["approximations"]]
    assert {"switch.groups (sw.txt:7", "switch.queues (sw.txt:8"} <= set(listed)
    output = results.directory / results["groups"]["ecn"]["client"]["stdout"]
    assert output.read_text() == "1\n"


def test_real_tcp_is_paused_at_the_texts_threshold_and_drops_without_trust(testbed):
    text = sample_config("onyx").replace("size 4000000", "size 60000")
    text += "interface ethernet 1/8 speed 10G force\n"
    config = {"text": text, "like": "1/5", "ports": {"1/8": "h2"}}
    scenario = one_switch(
        2,
        {"tcp": flow(kind="iperf3", dscp=26, size="300KB")},
        backend="hybrid",
        switch={"config": config},
        nic={"config": {"text": sample_config("host")}},
        topology={"link": {"length": "5m"}},
    )
    results = testbed.run(scenario)
    assert results.passed, report_text(results)
    port = results["ports"]["leaf1:h1"]["priorities"]["3"]
    assert (results["totals"]["drops"], port["pause_tx"] > 0) == (0, True)
    assert port["headroom_configured_bytes"] == 60 * 1024

    twin = testbed.run(scenario, {"switch.config.without": "qos trust", "duration": "300us"})
    assert twin["ports"]["leaf1:h2"]["priorities"]["0"]["drops"] > 0
