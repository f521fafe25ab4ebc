"""A finding's fix, applied to the scenario, makes the finding go."""

import shlex

import pytest
from support import findings, flow, one_switch, report_text
from test_findings import INCAST, codes, lossy, only, run, with_bystander

from testbed import BadInput, api
from testbed.checks.all_rules import check_codes
from testbed.core.finding import set_option
from testbed.core.measurement import Measurement
from testbed.results.findings.diagnose import diagnose, run_codes
from testbed.results.findings.evidence import Evidence
from testbed.scenario.changes import parse_assignments

FOUR = one_switch(4, INCAST)
MANY = one_switch(12, {"a": flow(src="h1-h11", dst="h12", size="300KB")})
DOTTED = {
    "topology": {"links": [[f"h{n}", f"leaf.dc1:Eth1/{n}"] for n in range(1, 5)]},
    "traffic": INCAST,
}
MARKING = {"switch.ecn": {"min": "5KB", "max": "50KB"}}
DCQCN = MARKING | {"nic.congestion_control": "dcqcn"}
TIGHT = {"switch.pfc.headroom": "2KB", "duration": "300us"}
SLOW = {"faults": [{"kind": "slow_receiver", "at": "h4", "rate": "10G"}]}
UET = lossy(buffer="1MB") | {"traffic": {"a": INCAST["incast"] | {"kind": "uet"}}}


@pytest.mark.parametrize(
    ("code", "scenario", "changes"),
    [
        ("headroom_too_small", FOUR, TIGHT),
        ("headroom_too_small", MANY, TIGHT),  # The last finding stands for eight.
        ("headroom_too_small", DOTTED, TIGHT),
        ("headroom_too_small", FOUR, {"overrides.leaf*.pfc.headroom": "2KB"}),
        ("pause_ineffective", "headroom", {"case": "slow_response"}),
        ("pause_ineffective", FOUR, {"overrides.h1.obeys_pause": False}),
        ("flow_control_mismatch", FOUR, {"nic.obeys_pause": False}),
        ("flow_control_mismatch", FOUR, {"nic.flow_control": "none"}),
        ("flow_control_mismatch", FOUR, {"nic.flow_control": "pause"}),
        ("flow_control_mismatch", FOUR, {"nic.pfc.priorities": [4]}),
        ("headroom_exceeds_buffer", FOUR, {"switch.buffer": "1MB", "switch.pfc.headroom": "400KB"}),
        ("trust_mismatch", "trust-mismatch", {}),
        ("needless_retransmissions", FOUR, {"nic.timeout": "60us", "topology.link.length": "10km"}),
        ("marks_ignored", FOUR, MARKING),
        ("cc_without_marks", FOUR, DCQCN | {"nic.ect": False}),
        ("cc_without_marks", FOUR, DCQCN | {"nic.sends_cnps": False}),
        ("buffer_overflow", lossy(buffer="700KB"), {}),
        ("buffer_overflow", lossy(buffer="100KB"), {}),  # too small for PFC's headroom
        ("buffer_overflow", lossy(buffer="700KB"), {"nic.flow_control": "none"}),
        ("buffer_overflow", lossy(), SLOW),
        ("buffer_overflow", FOUR, {"traffic.incast.dscp": 8, "switch.buffer": "700KB"}),
        ("buffer_overflow", UET, {"switch.buffer": "100KB"}),
        ("head_of_line_blocking", with_bystander(), {}),
        ("head_of_line_blocking", with_bystander(), {"switch.flow_control": "pause"}),
        ("head_of_line_blocking", "slow-receiver", {"backend": "sim"}),
        ("head_of_line_blocking", "victim", {}),
    ],
)
def test_the_fix_cures_its_finding(code, scenario, changes):
    found = findings(run(scenario, changes), code)
    assert found
    assert all(finding["fix"] for finding in found)
    fix = {key: value for finding in found for key, value in finding["fix"].items()}
    options = shlex.split(" ".join(set_option(key, value) for key, value in fix.items()))
    assert parse_assignments(options[1::2]) == fix
    cured = run(scenario, changes | fix)
    assert code not in codes(cured)
    if code in ("buffer_overflow", "head_of_line_blocking"):
        assert "buffer" not in cured["totals"]["drops_by_cause"]
        assert {f["code"] for f in cured["findings"] if f["severity"] == "error"} <= {"incomplete"}


@pytest.mark.parametrize(
    ("code", "changes"),
    [
        ("headroom_too_small", {"switch.groups": {3: {"headroom": "2KB"}}}),
        ("cc_without_marks", DCQCN | {"overrides.h1.ect": False}),
        (
            "trust_mismatch",
            {
                "nic.trust": "dscp",
                "overrides": {"leaf1:h1": {"mtu": 9000}, "leaf1:h[1]": {"trust": "pcp"}},
            },
        ),
    ],
)
def test_a_fix_that_another_key_would_overrule_is_not_given(code, changes):
    found = findings(run(FOUR, changes | {"duration": "300us"}), code)
    assert found
    assert not any(finding["fix"] for finding in found)


@pytest.mark.parametrize(
    "changes",
    [
        {"switch.queues": {3: {"limit": "200KB"}}},
        {"switch.groups": {3: {"limit": "50KB"}}},
        {"overrides.h1.flow_control": "none"},
        {"switch.trust": "pcp", "nic.trust": "dscp"},
    ],
)
def test_pfc_is_not_given_as_the_fix_where_it_would_not_end_the_drops(changes):
    assert only(run(lossy(buffer="700KB"), changes), "buffer_overflow")["fix"] == {}


def test_the_fix_for_one_priority_does_not_turn_pfc_on_for_another_with_an_egress_limit():
    other = INCAST["incast"] | {"dscp": 8}
    changes = {"traffic.other": other, "switch.queues": {1: {"limit": "50KB"}}}
    found = findings(run(lossy(buffer="700KB"), changes), "buffer_overflow")
    assert [finding["fix"].get("switch.pfc.priorities") for finding in found].count([3]) == 1
    assert sum(not finding["fix"] for finding in found) == 1


def test_an_entry_that_holds_itself_up_is_not_moved():
    traffic = flow(src=["h1", "h5", "h2"], dst=["h4", "h4", "h6"], pattern="pairs", size="2MB")
    results = run(with_bystander() | {"traffic": {"all": traffic}})
    assert only(results, "head_of_line_blocking")["fix"] == {}


@pytest.mark.parametrize(
    ("changes", "dscp"),
    [
        ({}, 34),
        (DCQCN | {"nic.sends_cnps": False}, 34),
        ({"switch.queues": {4: {"limit": "5KB"}}}, 42),
        ({"nic.cnp_dscp": 34}, 42),
        (MARKING | {"switch.ecn.priorities": [3, 2]}, 18),
        (MARKING | {"switch.ecn.priorities": [3]}, None),
    ],
)
def test_held_up_flows_are_moved_only_to_a_priority_that_treats_them_alike(changes, dscp):
    fix = only(run(with_bystander(), changes), "head_of_line_blocking")["fix"]
    assert fix.get("traffic.bystander.dscp") == dscp


def test_no_fix_replaces_the_congestion_control_that_was_chosen():
    results = run(FOUR, MARKING | {"nic.congestion_control": "timely"})
    assert only(results, "marks_ignored")["fix"] == {}


def test_the_fix_of_an_untrusted_run_is_its_suggested_time_scale():
    experiment = api.prepare(FOUR, backend="sim")
    late = Measurement(doubts=["the machine was late"], suggested_time_scale=4000)
    (finding,) = diagnose(Evidence(experiment.fabric, experiment.flows, late))
    assert (finding.code, finding.changes) == ("untrusted", {"time_scale": 4000})


def test_the_report_prints_the_fix_as_options():
    results = run("trust-mismatch")
    assert only(results, "trust_mismatch")["fix"] == {"overrides.leaf1:h1.trust": "dscp"}
    assert " --set overrides.leaf1:h1.trust=dscp" in report_text(results).partition("Fix: ")[2]


def test_a_run_cannot_be_expected_to_lack_what_only_check_finds():
    assert "no_ecn" in set(check_codes()) - set(run_codes())
    assert run(FOUR, {"allow": ["no_ecn"]}).passed
    with pytest.raises(BadInput, match="there is no 'no_ecn' in findings"):
        run(FOUR, {"expect": ["findings.no_ecn == 0"]})
