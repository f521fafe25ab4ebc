"""Vendor text on the kernel backend."""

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
