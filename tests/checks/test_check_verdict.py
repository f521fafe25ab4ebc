"""`testbed check` says "lossless" only when it is sure, and its exit status and fixes follow."""

import contextlib
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_explained, flow, one_switch, sample_config

import testbed
from testbed import api
from testbed.checks.config_files import Source, check_sources
from testbed.checks.config_layout import Assumptions
from testbed.checks.fixes import with_verified_fixes
from testbed.checks.verdict import Checked
from testbed.core.finding import Command, Finding

ONYX, NVUE, SONIC, HOST = map(sample_config, ("onyx", "nvue", "sonic", "host"))
PORTS = ("Ethernet0", "Ethernet4", "Ethernet8", "Ethernet12")
BAD_PORTS = (
    NVUE + "nv set qos mapping UP trust l2\nnv set interface swp49-50 qos mapping profile UP\n"
)
ACL = (
    "nv set acl A rule 1 match ip {}\nnv set acl A rule 1 action {}\nnv set interface {} inbound\n"
)
HSET = "sonic-db-cli CONFIG_DB hset "
LOSSLESS, LOSSY, OPEN = (True, 0), (False, 1), (None, 4)


@pytest.fixture
def check(cli):
    def run(text, *options):
        Path("leaf.txt").write_text(text if isinstance(text, str) else json.dumps(text))
        status, out, _ = cli("check", "leaf.txt", *options, "--json")
        checked = json.loads(out)
        assert checked["exit_status"] == status
        assert_explained(checked["findings"])
        return checked

    return run


def verdict(checked):
    return checked["lossless"], checked["exit_status"]


def sonic(*without, **changes):
    """Returns the sample without some tables, and with rows of others replaced."""
    tables = {name: rows for name, rows in json.loads(SONIC).items() if name not in without}
    return tables | {name: tables.get(name, {}) | rows for name, rows in changes.items()}


def lengths(length):
    return {"RACK": dict.fromkeys(PORTS, length)}


def incast(config, length="5m", **switch):
    traffic = {"t": flow(src="h1-h3", dst="h4", size="1MB")}
    link = {"link": {"length": length}}
    switch = {"buffer": "2MB", "config": config} | switch
    return one_switch(4, traffic, topology=link, switch=switch) | {
        "backend": "sim",
        "duration": "1ms",
    }


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("nv set qos roce mode lossy", [], LOSSY),
        ("nv set qos roce mode lossy-multi-tc", [], LOSSY),
        ("nv set qos roce mode lossy", ["--allow", "roce_on_lossy_queue"], (False, 0)),
        (BAD_PORTS, [], LOSSY),
        (BAD_PORTS, ["--allow", "trust_mismatch@swp49"], LOSSY),
        (BAD_PORTS, ["--allow", "no_ecn"], LOSSY),
        (BAD_PORTS, ["--allow=trust_mismatch@swp49", "--allow=trust_mismatch@swp50"], (False, 0)),
        (BAD_PORTS, ["--allow", "trust_mismatch@leaf:swp*"], (False, 0)),
        (BAD_PORTS + "nv set interface swp49-50 link state down", [], LOSSLESS),
        (NVUE + "nv set qos turbo", [], OPEN),
        (NVUE + "nv set qos turbo", ["--allow", "not_understood@leaf.txt:5"], (None, 0)),
        (NVUE + "nv set qos turbo", ["--allow", "not_understood@leaf.txt:4"], OPEN),
        (BAD_PORTS + "nv set qos turbo", [], OPEN),
        (BAD_PORTS + "nv set qos turbo", ["--allow", "not_understood"], (None, 1)),
        (ONYX.replace("16000000", "1"), [], OPEN),
        (ONYX.replace("16000000", "inf"), [], LOSSLESS),
        (ONYX.replace("16000000", "inf").replace("alpha inf", "max 10K"), [], OPEN),
        (ONYX.replace("alpha 1/2", "alpha 1/2 Größe"), [], OPEN),
    ],
)
def test_the_exit_status_follows_the_verdict(check, text, options, expected):
    assert verdict(check(text, *options)) == expected


@pytest.mark.parametrize("allowance", ["trust_mismach", "trust_mismatch@"])
def test_a_wrong_allowance_is_bad_input(cli, allowance):
    status, _, err = cli("check", "incast", "--allow", allowance)
    assert (status, "trust_mismatch" in err) == (2, True)


def test_the_answer_names_what_is_not_settled(cli):
    Path("f").write_text(NVUE + "nv set qos turbo")
    assert "f:5: 'nv set qos turbo'" in cli("check", "f")[1].splitlines()[1]


@pytest.mark.parametrize(("kind", "expected"), [("roce", LOSSY), ("iperf3", (None, 0))])
def test_a_lossy_scenario_fails_only_if_it_has_roce(check, kind, expected):
    data = one_switch(2, {"t": flow(kind=kind)}, switch={"flow_control": "none"})
    data["backend"] = "auto"
    assert verdict(check(data)) == expected


def acl_rule(kind="L3", **fields):
    return sonic(ACL_TABLE={"A": {"type": kind}}, ACL_RULE={"A|R": fields})


def port_channel(mtu):
    return sonic(PORTCHANNEL={"Po1": {"mtu": mtu}}, PORTCHANNEL_MEMBER={"Po1|Ethernet0": {}})


VXLAN = NVUE + "nv set nve vxlan encapsulation dscp action "
RED = NVUE + "nv set qos congestion-control default-global traffic-class {} red enable"


@pytest.mark.parametrize(
    ("harmful", "harmless"),
    [
        (VXLAN + "set", VXLAN + "copy"),
        (RED.format(3), RED.format(0)),
        *(
            (NVUE + ACL.format("udp dest-port 4791", "set class 0", "swp1 acl A"), NVUE + twin)
            for twin in (
                ACL.format("udp dest-port 53", "deny", "swp1 acl A"),
                ACL.format("udp dest-port 4791", "permit", "swp1 acl A"),
                ACL.format("udp dest-port 4791", "deny", "eth0 acl A"),
            )
        ),
        (NVUE + "nv set interface swp1 acl B inbound", NVUE + "nv set acl B type ipv4"),
        (ONYX + "interface ethernet 1/5 ipv4 port access-group A", ONYX + "vlan 5"),
        (ONYX + "interface vlan 5 mac port access-group A", ONYX + "interface vlan 5"),
        (acl_rule(DSCP="26", PACKET_ACTION="DROP"), acl_rule(DSCP="26", PACKET_ACTION="FORWARD")),
        (acl_rule(DSCP_ACTION="0"), acl_rule("CTRLPLANE", PACKET_ACTION="DROP")),
        (sonic(VLAN={"Vlan5": {"mtu": "1500"}}), sonic(VLAN={"Vlan5": {"mtu": "9100"}})),
        (
            NVUE + "nv set interface vlan5 link mtu 1500",
            NVUE + "nv set interface vlan5 link mtu 9000",
        ),
        (ONYX + "interface vlan 5\n mtu 1500", ONYX + "interface vlan 5 mtu 9000"),
        (ONYX + "no advanced buffer management", "roce\nno advanced buffer management"),
        (NVUE + "nv config apply empty", NVUE + "nv config apply -y"),
        (NVUE + "sudo cl-acltool -i", NVUE + "sudo cl-acltool -L all"),
        (SONIC + "config acl update full rules.json", SONIC + "config save"),
        (port_channel("1500"), port_channel("9000")),
    ],
)
def test_a_setting_outside_qos_that_may_touch_roce_leaves_the_verdict_open(
    check, harmful, harmless
):
    checked = check(harmful)
    assert (verdict(checked), verdict(check(harmless))) == (OPEN, LOSSLESS)
    assert checked["unsettled_by"][0]["sources"]


AUTOMATIC = [NVUE, "roce lossless", json.dumps(sonic("BUFFER_PG"))]


@pytest.mark.parametrize("text", AUTOMATIC, ids=["nvue", "onyx", "sonic"])
def test_automatic_headroom_does_not_grow_with_the_cable(check, text):
    cables = [verdict(check(text, "--rate=100G", f"--cable={c}")) for c in ("5m", "150m", "2km")]
    assert cables == [LOSSLESS, OPEN, LOSSY]
    short, long = (incast({"text": text}, length) for length in ("5m", "2km"))
    assert testbed.run(short)["totals"]["drops"] == 0
    assert "headroom" in testbed.run(long)["totals"]["drops_by_cause"]
    assert testbed.run(long, {"switch.pfc.headroom": "320KB"})["totals"]["drops"] == 0


def test_the_stated_cable_sizes_the_headroom(check):
    text = NVUE + "nv set qos pfc default-global cable-length 2000"
    assert verdict(check(text, "--rate=100G", "--cable=2km")) == LOSSLESS
    assert testbed.run(incast({"text": text}, "2km", buffer="4MB"))["totals"]["drops"] == 0
    assert "at most 100 m" in check(NVUE)["assumptions"][0]


def test_stock_headroom_covers_the_default_link(check):
    data = incast({"text": "roce"})
    del data["topology"]["link"]
    assert (verdict(check(data)), testbed.run(data)["totals"]["drops"]) == (LOSSLESS, 0)


def test_a_single_ingress_pool_has_all_the_memory():
    data = incast({"text": "nv set qos roce mode lossless-single-ipool"})
    memory = api.prepare(data).fabric.switches["leaf1"].memory
    assert list(memory.ingress_pools.values()) == [memory.shared]


def with_pause_map(queue):
    text = SONIC + f"{HSET}'MAP_PFC_PRIORITY_TO_QUEUE|M' 3 {queue}\n"
    return text + f"{HSET}'PORT_QOS_MAP|{','.join(PORTS)}' pfc_to_queue_map M\n"


def with_headroom_pool(size):
    return SONIC + f"{HSET}'BUFFER_POOL|ingress_lossless_pool' xoff {size}\n"


def dynamic(rows):
    return sonic("BUFFER_PG", DEVICE_METADATA={"localhost": {"buffer_model": "dynamic"}}) | {
        "BUFFER_PG": {f"{port}|{rows}": {"profile": "NULL"} for port in PORTS}
    }


def fifth_port(status):
    return sonic(PORT={"Ethernet16": {"speed": "100000", "admin_status": status}})


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (sonic("BUFFER_PG", CABLE_LENGTH=lengths("40m")), LOSSLESS),
        (sonic("BUFFER_PG", CABLE_LENGTH=lengths("0m")), LOSSY),
        (sonic("BUFFER_PG", CABLE_LENGTH=lengths("7m")), OPEN),
        (sonic("BUFFER_PG", CABLE_LENGTH={"RACK": {"Ethernet0": "5m"}}), LOSSY),
        (dynamic("3-4"), LOSSLESS),
        (dynamic("4"), LOSSY),
        (with_pause_map(3), LOSSLESS),
        (with_pause_map(5), LOSSY),
        (with_headroom_pool(120_000), LOSSLESS),
        (with_headroom_pool(100_000), OPEN),
        (with_headroom_pool(10_000), LOSSY),
        (fifth_port("down"), LOSSLESS),
        (SONIC + "sonic-db-cli CONFIG_DB hdel 'DSCP_TO_TC_MAP|RDMA' 26", LOSSY),
        (SONIC + "sonic-db-cli CONFIG_DB del 'DSCP_TO_TC_MAP|RDMA'", OPEN),
    ],
)
def test_sonic_is_lossless_only_with_a_group_a_stopped_queue_and_headroom(check, tables, expected):
    assert verdict(check(tables)) == expected


def test_a_run_takes_all_headroom_from_sonics_shared_pool():
    roomy, small = (incast({"text": with_headroom_pool(size)}) for size in (120_000, 10_000))
    assert testbed.run(roomy)["totals"]["drops"] == 0
    assert testbed.run(small)["totals"]["drops"] > 0
    assert api.prepare(small).fabric.switches["leaf1"].memory.headroom == 10_000


def test_a_shared_headroom_pool_is_set_aside_only_once(check):
    # The pool of 2 MB and the reserved bytes leave 150 KB. Four headrooms would take 205 KB.
    texts = (with_headroom_pool(120_000), SONIC)
    assert [verdict(check(text, "--buffer=2228KB")) for text in texts] == [LOSSLESS, OPEN]


def test_a_sonic_port_that_is_up_without_qos_is_not_passed_over(check):
    tables = fifth_port("up")
    for port in tables["PORT"].values():
        port["admin_status"] = "up"
    assert verdict(check(tables)) == OPEN


@pytest.mark.parametrize(
    ("fields", "expected"), [({}, LOSSLESS), ({"pfcwd_sw_enable": "3"}, LOSSY)]
)
def test_a_service_port_is_told_from_one_whose_pfc_was_forgotten(check, fields, expected):
    maps = {"dscp_to_tc_map": "RDMA", "tc_to_pg_map": "RDMA", "tc_to_queue_map": "RDMA"}
    tables = sonic(PORT_QOS_MAP={"Ethernet512": maps | fields})
    tables["PORT_QOS_MAP"][",".join(PORTS)]["pfcwd_sw_enable"] = "3"
    assert verdict(check(tables)) == expected


@pytest.mark.parametrize("xoff", ["51200", "100"])
def test_flat_keys_and_a_chassis_keys_read_like_nested_ones(check, xoff):
    nested = json.loads(SONIC.replace("51200", xoff))
    flat = {f"{name}|{key}": row for name, rows in nested.items() for key, row in rows.items()}
    dumped = {key: {"type": "hash", "value": row} for key, row in flat.items()}
    chassis = nested | {
        name: {f"card|Asic0|{key}": row for key, row in nested[name].items()}
        for name in ("QUEUE", "BUFFER_PG")
    }
    expected = LOSSLESS if xoff == "51200" else LOSSY
    for form in (flat, dumped, chassis):
        checked = check(json.dumps(form, indent=1))
        assert (verdict(checked), checked["ports"]) == (expected, check(nested)["ports"])


def test_a_run_does_not_leave_out_a_port_that_differs():
    with pytest.raises(testbed.BadInput, match=r"swp49-swp50 unlike.*ports: \{swp49"):
        api.prepare(incast({"text": BAD_PORTS}))
    mapped = incast({"text": BAD_PORTS, "like": "swp1", "ports": {"swp49": "h1"}})
    assert api.prepare(mapped).fabric.ports["leaf1:h1"].qos.trust == "pcp"
    api.prepare(incast({"text": NVUE + "nv set interface swp49 link speed 400G"}))


def finding(code, *fix):
    return Finding(code, "error", ["p"], "", fix=tuple(map(Command, fix)))


@pytest.mark.parametrize(
    ("outcomes", "printed"),
    [
        ({"a": []}, ["a"]),
        ({"a": [finding("first", "a")]}, []),
        ({"a": [finding("second")]}, []),
        ({"a": [finding("second", "b")], "ab": []}, ["a", "b"]),
        ({"a": [finding("second", "b")], "ab": [finding("first", "a")]}, []),
    ],
)
def test_a_fix_is_printed_only_if_it_works(outcomes, printed):
    def recheck(fix):
        return Checked(outcomes["".join(command.text for command in fix)])

    checked = with_verified_fixes(Checked([finding("first", "a")]), recheck)
    assert checked.findings[0].fix_lines == printed


def test_a_large_input_gets_few_checks_and_no_untried_fix():
    large = Checked([finding(str(n), "a") for n in range(50)], ports=[{}] * 50_000)
    checked = with_verified_fixes(large, lambda _: Checked())
    assert [bool(f.fix_lines) for f in checked.findings] == [True] * 5 + [False] * 45


@st.composite
def mutations(draw):
    """Draws a sample with one line left out, or one number in it changed."""
    text, like = draw(st.sampled_from([(ONYX, "1/5"), (NVUE, "swp1"), (SONIC, "Ethernet0")]))
    lines = text.splitlines()
    index = draw(st.integers(0, len(lines) - 1))
    numbers = list(re.finditer(r"(?<![\w/.-])\d+(?![\d/])", lines[index]))
    if numbers and draw(st.booleans()):
        old, new = draw(st.sampled_from(numbers)), draw(st.sampled_from(["0", "1", "5", "2000"]))
        lines[index] = lines[index][: old.start()] + new + lines[index][old.end() :]
    else:
        del lines[index]
    return "\n".join(lines), like


@settings(max_examples=60, derandomize=True, deadline=None)
@given(mutations())
def test_what_check_calls_lossless_drops_nothing_in_a_run(mutation):
    text, like = mutation
    with contextlib.suppress(testbed.BadInput):
        if check_sources([Source("f", text)], Assumptions()).lossless:
            data = incast({"text": text, "like": like}, buffer="12MB")
            changes = {"traffic.t.size": "8MB"}
            assert testbed.run(data, changes)["totals"]["drops"] == 0


@pytest.mark.parametrize(("host", "expected"), [("h1", LOSSY), ("h2", LOSSY), ("h3", OPEN)])
def test_a_nic_without_flow_control_settles_the_verdict_if_it_sends_or_receives(
    cli, host, expected
):
    data = one_switch(3, {"t": flow(kind="roce", src="h1", dst="h2")})
    Path("s.yaml").write_text(json.dumps(data | {"overrides": {host: {"flow_control": "none"}}}))
    checked = json.loads(cli("check", "s.yaml", "--json")[1])
    assert verdict(checked) == expected
    (finding,) = (f for f in checked["findings"] if f["severity"] != "note")
    assert f"--set 'overrides.{host}:leaf1.flow_control=pfc'" in finding["mend"]


@pytest.mark.parametrize("left_out", [["eth1"], ["eth1", "eth2"]])
def test_a_nic_that_the_script_leaves_out_gets_a_fix_under_its_own_name(cli, left_out):
    script = "mlnx_qos -i eth0 --trust dscp --pfc 0,0,0,1,0,0,0,0\ncma_roce_tos -d mlx5_0 -t 106\n"

    def check(text):
        links = [[f"h1:{nic}", "s1"] for nic in ("eth0", *left_out)] + [["h2:eth0", "s1"]]
        traffic = {nic: flow(kind="roce", src=f"h1:{nic}", dst="h2") for nic in left_out}
        data = {"topology": {"links": links}, "nic": {"config": {"text": text}}, "traffic": traffic}
        Path("s.yaml").write_text(json.dumps(data))
        return json.loads(cli("check", "s.yaml", "--json")[1])

    (finding,) = (f for f in check(script)["findings"] if f["severity"] == "error")
    assert f" {', '.join(f'h1:{nic}' for nic in left_out)} has global" in finding["message"]
    assert "cma_roce_tos -d $(ls /sys/class/net/eth1/device/infiniband) -t 106" in finding["mend"]
    assert verdict(check(script + "\n".join(finding["mend"]))) == LOSSLESS
