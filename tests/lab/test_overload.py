"""On an overloaded machine, a live run is either right or says that it is not."""

import sys
from pathlib import Path

import pytest
from support import findings, flow, one_switch, report_text, run_as_advised

from testbed.backends import dispatch
from testbed.vm.guest import Guest

SCALES = {"hybrid": 3000, "kernel": 12_000}
# What the run must admit to. Under ordinary load it may well be right.
ADMISSIONS = {
    "busy": None,
    "busy without real time": None,
    "busy at our priority": "behind",
    "busy above the programs": "too busy to run the programs",
    "worker stopped": "was stopped",
    "real-time process stopped": "behind",
    "program stopped": "was stopped",
}
QUICK = {("hybrid", "busy without real time"), ("hybrid", "busy above the programs")}
QUICK |= {("hybrid", "program stopped"), ("kernel", "busy at our priority")}
CASES = [
    pytest.param(backend, how, marks=() if (backend, how) in QUICK else pytest.mark.thorough)
    for backend in SCALES
    for how in ADMISSIONS
]


def start_afresh(guest, module, preload, writable):
    return guest.start(dispatch.python_command(module), writable)


@pytest.fixture
def disturb(monkeypatch):
    def arrange(how):
        wrapper = [sys.executable, str(Path(__file__).with_name("disturbed.py")), how]
        plain = dispatch.python_command
        monkeypatch.setattr(dispatch, "python_command", lambda module: wrapper + plain(module))
        monkeypatch.setattr(Guest, "fork", start_afresh)
        return lambda: monkeypatch.setattr(dispatch, "python_command", plain)

    return arrange


@pytest.mark.parametrize(("backend", "how"), CASES)
def test_a_lossless_incast_is_right_or_untrusted(testbed, disturb, backend, how):
    end_us = 2_000_000 // SCALES[backend]
    scenario = one_switch(
        3,
        {"tcp": flow(kind="iperf3", src="h1-h2", dst="h3", dscp=26)},
        topology={"link": {"delay": "100ns"}},
        switch={"buffer": "150KB", "pfc": {"xoff": "20KB"}},
        measure={"windows": {"late": [f"{end_us // 2}us", f"{end_us}us"]}},
        duration=f"{end_us}us",
        time_scale=SCALES[backend],
    )
    calm_down = disturb(how)
    results = testbed.run(scenario, backend=backend)
    assert not (results["run"]["trusted"] and ADMISSIONS[how]), report_text(results)
    if not results["run"]["trusted"]:
        [finding] = results["findings"]  # and none that blames the fabric
        assert (results.exit_status, finding["code"]) == (4, "untrusted")
        assert (ADMISSIONS[how] or "") in finding["message"]
        cause = finding["message"].splitlines()[0].removeprefix("Cause: ")
        assert "drop" not in report_text(results).replace(cause, "")
        if ADMISSIONS[how]:
            return
        calm_down()  # Left alone, the same run must be trusted.
        results = run_as_advised(testbed, scenario, backend=backend)
    assert results["run"]["trusted"], report_text(results)
    totals, late = results["totals"], results["groups"]["tcp"]["windows"]["late"]
    assert (totals["drops"], totals["retransmitted_packets"]) == (0, 0)
    assert late["goodput_gbps"] == pytest.approx(100 * 4148 / 4238, rel=0.05)


def test_a_lone_transfer_is_right_at_its_automatic_scale(testbed):
    scenario = one_switch(2, {"tcp": flow(kind="iperf3", size="30MB")}, backend="hybrid")
    results = testbed.run(scenario)
    assert results.passed, report_text(results)
    assert results["groups"]["tcp"]["goodput_gbps"] == pytest.approx(100 * 4148 / 4238, rel=0.07)
    # A burst of TCP's that reached the model unsplit would be dropped, as larger than the MTU.
    assert (results["totals"]["drops"], results["totals"]["retransmitted_packets"]) == (0, 0)


def test_a_lone_transfer_admits_a_stall_that_could_have_slowed_it(testbed, disturb):
    scenario = one_switch(2, {"tcp": flow(kind="iperf3")}, duration="3ms", time_scale=600)
    disturb("busy at our priority")
    assert "behind" in findings(testbed.run(scenario, backend="hybrid"), "untrusted")[0]["message"]


@pytest.mark.thorough
def test_a_latency_test_admits_that_ordinary_load_slowed_it(testbed, disturb):
    traffic = {"lat": flow(kind="rxe", test="latency", count=10)}
    scenario = one_switch(2, traffic, duration="80us", time_scale=40_000)
    quiet = testbed.run(scenario)
    assert quiet.passed, report_text(quiet)
    disturb("busy in many sessions")
    assert "waited" in findings(testbed.run(scenario), "untrusted")[0]["message"]
