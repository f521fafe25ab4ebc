"""Every case of every shipped live scenario, and what its own expectations cannot say."""

import itertools
import json
import random

import pytest
from scapy.contrib.roce import BTH
from scapy.utils import rdpcap
from support import (
    findings,
    report_text,
    run_as_advised,
    shipped_cases,
    synthetic_kernel_cases,
    tshark,
)

from testbed.engine import codec

CASES, SYNTHETIC = shipped_cases("kernel", "hybrid"), synthetic_kernel_cases()
REAL = [case for case in shipped_cases("kernel") if case not in SYNTHETIC]
CAPTURES = {
    ("dcqcn", None): ["leaf1:h5"],
    ("global-pause", None): ["h1"],
    ("rxe-incast", None): ["leaf1:h1"],
    ("trust-mismatch", "tagged"): ["h1"],
}
# Linux marks on enqueue, so its CNPs come a whole queue later, and the first burst loses more.
MARKED_TOO_LATE = ("dcqcn", "no_flow_control")
# These take longest on `kernel`. test_shipped_sim.py always runs them on the model.
LONG = {
    ("dcqcn", "pfc_only"),
    *((name, "no_flow_control") for name in ("dcqcn", "global-pause", "incast")),
}
finished = {}


def marked(cases, is_long):
    return [pytest.param(*c, marks=[pytest.mark.thorough] * is_long(c)) for c in cases]


@pytest.fixture
def shipped(testbed):
    """Runs each case once, for whichever test asks first."""

    def results(name, case=None, backend=None):
        if (name, case, backend) not in finished:
            pcap = [] if backend else CAPTURES.get((name, case), [])
            made = run_as_advised(testbed, name, {"case": case}, backend=backend, pcap=pcap)
            finished[name, case, backend] = made
        return finished[name, case, backend]

    return results


@pytest.mark.parametrize(("name", "case"), marked(CASES, LONG.__contains__))
def test_scenario(shipped, name, case):
    results = shipped(name, case)
    assert results.passed, report_text(results)
    assert results["expectations"]
    assert json.loads((results.directory / "results.json").read_text()) == results


@pytest.mark.parametrize("name", ["incast", "rxe-incast"])
def test_pauses_spread_through_both_tiers_and_stay_within_the_headroom(shipped, name):
    results = shipped(name)
    ports = results["ports"]
    for flow in results["flows"]:
        assert (len(flow["path"]), flow["path"][-1], flow["bytes_delivered"]) == (5, "h8", 10**6)
        for sender, switch in itertools.pairwise(flow["path"][:-1]):
            queue = ports[f"{switch}:{sender}"]["priorities"]["3"]
            assert queue["pause_tx"] == ports[f"{sender}:{switch}"]["pause_rx"] > 0
            assert 0 < queue["headroom_peak_bytes"] < 1.15 * queue["headroom_required_bytes"]
    first_pauses = [event["where"][0] for event in results["events"]]
    assert any(port.startswith("leaf2:spine") for port in first_pauses)


def test_perftest_in_virtual_time_agrees_with_linux(shipped):
    live, virtual = shipped("rxe-incast"), shipped("rxe-incast", backend="sim")
    assert virtual["totals"]["lossless"] == live["totals"]["lossless"]
    goodput = live["groups"]["incast"]["goodput_gbps"]
    assert virtual["groups"]["incast"]["goodput_gbps"] == pytest.approx(goodput, rel=0.05)


def test_rxe_and_the_synthetic_nic_agree(shipped):
    real, synthetic = (shipped(name)["groups"]["incast"] for name in ("rxe-incast", "incast"))
    assert real["goodput_gbps"] == pytest.approx(synthetic["goodput_gbps"], rel=0.05)


def test_our_figures_agree_with_perftests_own_and_rxes_counters(shipped):
    results = shipped("perftest")
    with open(results["groups"]["write"]["client"]["stdout"]) as file:  # noqa: PTH123
        size, _, _, _, million_a_second = file.read().splitlines()[-2].split()
    theirs = int(size) * float(million_a_second) * 8 / 1000 * results["run"]["time_scale"]
    assert results["groups"]["write"]["goodput_gbps"] == pytest.approx(theirs, rel=0.1)
    sent = sum(host["sent_pkts"] for host in results["hosts"].values())
    assert sent == results["totals"]["packets_sent"]
    assert results["ports"]["leaf1:h4"]["tx_bytes"] > 10**6  # READ moves data from `from` too


def test_the_bystander_suffers_under_global_pause_alone(shipped):
    paused, spared = (
        shipped("global-pause", case)["groups"]["bystander"] for case in (None, "pfc")
    )
    assert paused["goodput_gbps"] < 0.6 * spared["goodput_gbps"]
    [finding] = findings(shipped("global-pause"), "head_of_line_blocking")
    assert finding["where"] == ["leaf1:h4", "h1:leaf1"]
    assert not findings(shipped("global-pause", "pfc"), "head_of_line_blocking")


def test_the_placement_of_rxe_is_named(shipped):
    assert any("rxe placement" in note for note in shipped("rping")["run"]["approximations"])


@pytest.mark.thorough
def test_dcqcn_needs_a_fifth_of_the_pauses(shipped):
    with_it, without = (shipped("dcqcn", case)["totals"] for case in (None, "pfc_only"))
    assert with_it["pause_frames"] <= without["pause_frames"] / 5


def test_the_capture_shows_the_marks_and_cnps_that_were_counted(shipped):
    results = shipped("dcqcn")
    pcap, receiver = results.directory / "leaf1-h5.pcap", results["hosts"]["h5"]
    marked = tshark(pcap, "ip.dsfield.ecn == 3")
    assert len(marked) == results["totals"]["ecn_marks"] == receiver["np_ecn_marked_roce_packets"]
    cnps = tshark(pcap, "infiniband.bth.opcode == 0x81", "ip.dsfield.dscp")
    assert cnps == [["48"]] * results["totals"]["cnps"] != []
    assert not tshark(pcap, "_ws.malformed || !infiniband")
    for frame in rdpcap(str(pcap), count=200):
        ours = bytes(frame)
        del frame[BTH].icrc
        assert bytes(frame) == ours


def test_the_capture_shows_real_rxe_between_xoff_and_xon_in_scenario_time(shipped):
    results = shipped("rxe-incast")
    pcap = results.directory / "leaf1-h1.pcap"
    pauses = tshark(pcap, "macc", "frame.time_epoch", "macc.cbfc.pause_time.c3")
    assert [quanta for _, quanta in pauses[:4]] == ["65535", "0", "65535", "0"]
    assert len(pauses) == results["ports"]["leaf1:h1"]["pause_tx"]
    data = [float(at) for [at] in tshark(pcap, "frame.len > 1000", "frame.time_epoch")]
    xoff, xon = float(pauses[0][0]), float(pauses[1][0])
    assert [at for at in data if xoff + 1e-6 < at < xoff + 3e-6]  # cable and response time
    assert not [at for at in data if xoff + 5e-6 < at < xon]
    roce = [bytes(frame) for frame in rdpcap(str(pcap)) if BTH in frame]
    assert roce
    assert all(map(codec.icrc_is_right, roce))


def test_global_pause_and_tags_are_on_the_wire(shipped):
    assert tshark(shipped("global-pause").directory / "h1-leaf1.pcap", "macc.pause_time == 65535")
    tagged = shipped("trust-mismatch", "tagged").directory / "h1-leaf1.pcap"
    assert {tuple(row) for row in tshark(tagged, "infiniband", "vlan.priority")} == {("3",)}


def test_the_report_names_the_port_that_trusts_pcp(shipped):
    results = shipped("trust-mismatch")
    [finding] = findings(results, "trust_mismatch")
    assert (finding["severity"], finding["where"]) == ("error", ["leaf1:h1", "leaf1:h4"])
    assert "leaf1:h1 trusts PCP, but h1 sends untagged packets with DSCP 26" in report_text(results)
    assert "h1→h4" in findings(results, "roce_on_lossy_queue")[0]["message"]


def test_modelled_dcqcn_spares_real_rxe_four_fifths_of_the_pauses(shipped):
    with_it, without = (shipped("rxe-dcqcn", case) for case in (None, "pfc_only"))
    assert with_it["totals"]["pause_frames"] <= without["totals"]["pause_frames"] / 5
    assert any("modelled DCQCN over real rxe" in note for note in with_it["run"]["approximations"])
    # The CNPs ended in the modelled NICs, and rxe saw every other packet.
    received = sum(host["rcvd_pkts"] for host in with_it["hosts"].values())
    handled = sum(host["rp_cnp_handled"] for host in with_it["hosts"].values())
    assert received + handled == with_it["totals"]["packets_delivered"] > received


def goodputs(results):
    """Of the groups that are there to move data."""
    groups = [item for item in results["groups"].items() if item[1]["kind"] != "exec"]
    timed = {"rtt_us_p50", "latency_us_p50"}
    return {name: group["goodput_gbps"] for name, group in groups if not timed & group.keys()}


def another_draw(seed):
    """The kernel makes its own draws for ECMP and RED, and its senders are never in exact step.

    In step, the same sender takes each place that a full queue frees, and loses nothing.
    """
    draw = random.Random(seed).random
    return {"seed": seed} | {f"overrides.h{n}.rate": f"{100 - draw():.3f}G" for n in (1, 2, 3)}


def verdict(results):
    completed = {name: group["completed"] for name, group in results["groups"].items()}
    return results.exit_status, results["totals"]["lossless"], completed


@pytest.mark.parametrize(("name", "case"), marked(SYNTHETIC, LONG.__contains__))
def test_all_three_backends_agree(testbed, shipped, name, case):
    kernel, hybrid, sim = (shipped(name, case, backend) for backend in (None, "hybrid", "sim"))
    assert verdict(kernel) == verdict(hybrid) == verdict(sim), report_text(hybrid)
    assert (hybrid["groups"], hybrid["ports"]) == (sim["groups"], sim["ports"])
    if (name, case) == MARKED_TOO_LATE:
        assert kernel["totals"]["drops"] > sim["totals"]["drops"]
        return
    draws = [sim]
    if sim["totals"]["drops"] or sim["totals"]["ecn_marks"]:
        changes = {"case": case}
        draws = [testbed.run(name, changes | another_draw(seed), "sim") for seed in range(1, 9)]
    for group, measured in goodputs(kernel).items():
        modelled = [goodputs(results)[group] for results in draws]
        assert 0.9 * min(modelled) <= measured <= 1.1 * max(modelled), (group, modelled)


@pytest.mark.parametrize(
    ("name", "case"), marked(REAL, lambda c: c not in {("rxe-incast", None), ("shared-link", None)})
)
def test_kernel_and_hybrid_agree_on_real_programs(shipped, name, case):
    kernel, hybrid = shipped(name, case), shipped(name, case, "hybrid")
    assert verdict(kernel) == verdict(hybrid), report_text(hybrid)
    if kernel["totals"]["lossless"]:  # Otherwise ECMP's draw decides how many timeouts there are.
        assert goodputs(hybrid) == pytest.approx(goodputs(kernel), rel=0.1)
