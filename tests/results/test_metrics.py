"""Figures by size, in windows and over time, and how they are saved and shown."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import findings, flow, one_switch, report_text

import testbed
from testbed.api import prepare
from testbed.core.measurement import FlowOutcome, Measurement
from testbed.core.series import PortSeries, Series
from testbed.core.units import MICROSECOND as US
from testbed.results.assemble import Circumstances, assemble
from testbed.results.findings.evidence import Evidence
from testbed.results.saved import results_json
from testbed.results.series import series_csv

POISSON = {"from": "all", "pattern": "poisson", "load": 0.5, "sizes": "web-search"}


def judged(entry, outcome, series=None, **sections):
    experiment = prepare(one_switch(4, {"a": entry}, **sections))
    outcomes = {flow.index: outcome(flow) for flow in experiment.flows}
    measurement = Measurement(end_ps=5000 * US, flows=outcomes, series=series or Series())
    evidence = Evidence(experiment.fabric, experiment.flows, measurement)
    return assemble(experiment.loaded.scenario, evidence, Circumstances())


def after(microseconds):
    return lambda flow: FlowOutcome(0, microseconds * US, True, flow.size)


def test_by_size_puts_a_flow_at_a_bound_in_the_lower_bin(tmp_path):
    sizes = (100, 1000, 1001, 2000, 9000)
    (tmp_path / "flow.txt").write_text("5\n" + "".join(f"0 1 3 {size} 0\n" for size in sizes))
    results = judged(
        {"file": tmp_path / "flow.txt"},
        lambda flow: FlowOutcome(0, flow.size * US, flow.size != 2000, flow.size),
        measure={"size_bins": ["1KB", "2KB", "3KB"]},
        expect=["groups.a.by_size[0].fct_us_mean == 550"],
    )
    keys = ("min_bytes", "max_bytes", "flows", "completed", "fct_us_p50", "fct_us_p99")
    assert [tuple(part[key] for key in keys) for part in results["groups"]["a"]["by_size"]] == [
        (1, 1000, 2, 2, 100, 1000),
        (1001, 2000, 2, 1, 1001, None),
        (2001, 3000, 0, 0, None, None),
        (3001, None, 1, 1, 9000, 9000),
    ]
    assert results["expectations"][0]["passed"]
    assert "above 3 KB" in report_text(results)


def test_a_window_has_the_bytes_delivered_within_it_or_null_where_they_were_not_followed():
    sections = {
        "measure": {"windows": {"early": ["0us", "10us"], "late": ["10us", "50us"]}},
        "expect": ["groups.a.windows.late.goodput_gbps < 11"],
    }
    series = Series(groups={"a": [(10 * US, 100_000), (20 * US, 150_000)]})
    results = judged(flow(size="150KB"), after(20), series, **sections)
    windows = results["groups"]["a"]["windows"]
    assert windows == {"early": {"goodput_gbps": 80}, "late": {"goodput_gbps": 10}}
    assert "10us-50us" in report_text(results)
    unknown = judged(flow(size="150KB"), after(20), **sections)
    assert [unknown["expectations"][0][key] for key in ("value", "passed")] == [None, False]


def test_all_to_all_has_the_bandwidths_of_nccl_tests_once_it_has_finished():
    entry = {"from": "all", "pattern": "all_to_all", "size": "1MB"}
    results = judged(entry, after(100))
    group = results["groups"]["a"]
    assert ["a", "80", "60"] in [line.split() for line in report_text(results).splitlines()]
    assert (group["algbw_gbps"], group["busbw_gbps"]) == (80, 60)
    stuck = judged(entry, lambda f: FlowOutcome(0, 100 * US, f.index > 0, 1))["groups"]["a"]
    assert (stuck["algbw_gbps"], stuck["busbw_gbps"]) == (None, None)


@pytest.mark.parametrize(
    ("keys", "failure", "severity"),
    [({}, None, "warning"), ({}, "its retries ran out", "error"), ({"stop": "1ms"}, None, "error")],
)
def test_flows_that_the_deadline_must_cut_off_do_not_fail_the_run(keys, failure, severity):
    def outcome(flow):
        return FlowOutcome(0, None, False, 1, 0, failure) if flow.index == 3 else after(9)(flow)

    [finding] = findings(judged(POISSON | keys, outcome), "incomplete")
    assert finding["severity"] == severity


def test_series_give_each_intervals_own_figures():
    experiment = prepare(one_switch(2, {"a": flow()}))
    curve = [(2 * US, 10_000), (3 * US, 11_000), (6 * US, 15_000)]
    port = PortSeries([25_000, 30_000], [0, 1 * US], [700, 0])
    series = Series(
        [2 * US, 6 * US], {"leaf1:h2": port, "h1:leaf1": port}, {"a": curve}, {0: curve}
    )
    text = series_csv(Evidence(experiment.fabric, experiment.flows, Measurement(series=series)))
    rows = {(row["name"], row["time_us"]): row for row in csv.DictReader(text.splitlines())}
    assert [rows[name, "6.0"]["goodput_gbps"] for name in ("a", "0 h1->h2")] == ["10.0", "10.0"]
    keys = ("interval_us", "tx_gbps", "peak_queue_bytes", "paused_share")
    assert [rows["leaf1:h2", "2.0"][key] for key in keys] == ["2.0", "100.0", "700", "0.0"]
    assert [rows["h1:leaf1", "6.0"][key] for key in keys] == ["4.0", "10.0", "", "0.25"]


def test_a_pause_of_more_picoseconds_than_32_bits_hold_shows_in_every_interval():
    storm = {"faults": [{"kind": "pause_storm", "at": "h2"}], "allow": ["pause_storm"]}
    measure = {"interval": "1ms", "ports": ["leaf1:h2"]}
    scenario = one_switch(2, {"a": flow()}, duration="8ms", measure=measure, **storm)
    with (testbed.run(scenario, backend="sim").directory / "series.csv").open() as file:
        shares = [row["paused_share"] for row in csv.DictReader(file) if row["kind"] == "port"]
    assert shares[1:] == ["1.0"] * 7


def test_saved_results_find_their_files_again_and_give_the_same_series(tmp_path):
    (tmp_path / "sizes.txt").write_text("0 0\n20000 1\n")
    entry = POISSON | {"sizes": "sizes.txt", "stop": "40us"}
    measure = {"windows": {"early": ["0us", "10.5us"], "late": ["10.5us", "1ms"]}}
    (tmp_path / "lab.yaml").write_text(json.dumps(one_switch(4, {"a": entry}, measure=measure)))
    first = testbed.run(tmp_path / "lab.yaml", backend="sim", out=tmp_path / "first")
    again = testbed.run(tmp_path / "first/results.json", out=tmp_path / "again")
    assert (again["flows"], again["run"]["files"]) == (first["flows"], ["series.csv"])
    text = (first.directory / "series.csv").read_text()
    assert text == (again.directory / "series.csv").read_text()
    bits = pytest.approx(8 * sum(record["size_bytes"] for record in first["flows"]), rel=1e-5)
    rows = [row for row in csv.DictReader(text.splitlines()) if row["kind"] == "group"]
    assert (
        sum(float(row["goodput_gbps"]) * float(row["interval_us"]) * 1000 for row in rows) == bits
    )
    early, late = (window["goodput_gbps"] for window in first["groups"]["a"]["windows"].values())
    assert early * 10_500 + late * 989_500 == bits


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@given(VALUES, st.lists(VALUES, max_size=3), st.dictionaries(st.text(max_size=3), VALUES))
def test_saved_results_read_back_the_same(run, flows, ports):
    results = {"run": run, "flows": flows, "ports": ports}
    assert json.loads(results_json(results)) == results


def test_results_keep_a_folders_name_that_is_not_utf_8():
    results = {"run": {"scenario_folder": "/home/caf\udce9"}}
    assert json.loads(results_json(results)) == results


def test_the_report_names_watchdog_trips_and_only_what_the_backend_has():
    results = judged(flow(size="1MB"), after(100))
    assert "Watchdog" not in report_text(results)
    results["ports"]["leaf1:h2"] |= {"watchdog_trips": 2, "watchdog_restores": 1}
    results["run"] |= {"backend": "sim", "time_scale": None, "kernel": None, "approximations": []}
    text = report_text(results)
    assert "Watchdog: 2 tripped and 1 restored, at leaf1:h2." in text
    assert text.splitlines()[-1].startswith("Backend sim, 5,000 us of virtual time, ")
