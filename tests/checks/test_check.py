"""`testbed check`: each mistake is found, and the command that comes with it mends it."""

import json
import shlex
from pathlib import Path

import pytest
from support import assert_explained, flow, one_switch, sample_config

import testbed
from testbed.scenario.shipped import shipped_scenarios

ONYX, NVUE, SONIC, HOST = map(sample_config, ("onyx", "nvue", "sonic", "host"))
PORT = "interface ethernet 1/8 "
POOL = "traffic pool r type lossless\ntraffic pool r map switch-priority 3\n"
HALF = "traffic pool s map switch-priority 0\ntraffic pool s memory percent 50\n"
PAUSE = f"{PORT}flowcontrol send on force\n{PORT}flowcontrol receive on force\n"
VLAN = "ip link add link ens1 name v5 type vlan id 5\n"
MARKS = f"{PORT}traffic-class 0 congestion-control ecn minimum-absolute 5 maximum-absolute 9\n"


@pytest.fixture
def check(cli):
    def run(*texts, options=()):
        for number, text in enumerate(texts):
            Path(f"f{number}").write_text(text if isinstance(text, str) else json.dumps(text))
        status, out, err = cli("check", *(f"f{n}" for n in range(len(texts))), *options, "--json")
        assert status in (0, 1, 4), err
        checked = json.loads(out)
        assert checked["exit_status"] == status
        assert_explained(checked["findings"])
        return checked

    return run


def grave(checked):
    return [f for f in checked["findings"] if f["severity"] != "note"]


def without(text, words):
    return "".join(line for line in text.splitlines(keepends=True) if words not in line)


@pytest.mark.parametrize("texts", [(ONYX,), (NVUE,), (SONIC,), (HOST,), (ONYX, SONIC, HOST)])
def test_right_texts_are_lossless(check, texts):
    checked = check(*texts)
    assert (checked["lossless"], checked["exit_status"], grave(checked)) == (True, 0, [])


def test_one_port_without_trust_is_named_with_its_row_and_its_mend(check, cli):
    checked = check(ONYX.replace("1/5-1/8 qos", "1/5-1/7 qos"))
    (finding,) = grave(checked)
    assert (finding["code"], finding["severity"]) == ("trust_mismatch", "error")
    assert (finding["where"], finding["sources"]) == (["1/8"], ["f0:7"])
    assert finding["mend"] == ["interface ethernet 1/8 qos trust L3"]
    rows = {row["port"]: row for row in checked["ports"] if row["packet"] == "roce"}
    assert [(rows[p]["priority"], rows[p]["lossless"]) for p in ("1/7", "1/8")] == [
        (3, True),
        (0, False),
    ]
    assert any("'type lossless' is taken" in f["message"] for f in checked["findings"])
    status, out, _ = cli("check", "f0")
    assert status == 1
    assert "1/5-1/7 RoCE dscp 26 3 3 3 pfc 60 KB to 600 KB" in " ".join(out.split())
    assert "\n    interface ethernet 1/8 qos trust L3\n" in out


@pytest.mark.parametrize(("ports", "drops"), [(3, False), (16, True)])
def test_an_egress_limit_in_a_text_is_held_against_all_its_other_ports(check, ports, drops):
    text = ONYX.replace("1/5-1/8", f"1/1-1/{ports}").replace("16000000", "3200000")
    incast = {"a": flow(src=f"h2-h{ports}", dst="h1", size="2MB")}
    scenario = one_switch(ports, incast, switch={"config": {"text": text}}) | {"duration": "150us"}
    assert bool(testbed.run(scenario, backend="sim")["totals"]["drops"]) == drops
    links = "".join(f"h{n},eth0,f0,1/{n}\n" for n in range(1, ports + 1))
    Path("links.csv").write_text(f"device,port,peer,peer port\n{links}")
    for options in ([], ["--cabling", "links.csv"]):
        checked = check(text, options=options)
        assert checked["lossless"] is (None if drops else True)
        assert any("15 senders can bring in" in f["message"] for f in grave(checked)) == drops


@pytest.mark.parametrize("tos", [104, 106])
def test_the_ecn_bits_do_not_change_the_priority(check, tos):
    checked = check(ONYX, HOST.replace("106", str(tos)))
    assert {row["priority"] for row in checked["ports"] if row["packet"] == "roce"} == {3}
    assert ("ect_missing" in [f["code"] for f in checked["findings"]]) == (tos == 104)
    assert grave(checked) == []
    assert checked["lossless"]


# The code, the text with the mistake, and what it is checked against.
MISTAKES = [
    ("roce_on_lossy_queue", PORT + "speed 40G force\n"),
    ("roce_on_lossy_queue", without(ONYX, "bind")),
    ("roce_on_lossy_queue", ONYX.replace("lossless reserved 80K xoff 20K xon 16K", "lossy")),
    ("roce_on_lossy_queue", ONYX + PORT + "qos map dscp 26 to switch-priority 2\n"),
    ("roce_on_lossy_queue", ONYX + PORT + "dcb priority-flow-control mode off force\n"),
    ("roce_on_lossy_queue", "roce lossy\n"),
    ("roce_on_lossy_queue", PORT + "ingress-buffer iPort.pg0 map pool iPool0 shared alpha 8\n"),
    ("roce_on_lossy_queue", SONIC.replace('"26": "3"', '"26": "0"')),
    ("roce_on_lossy_queue", SONIC.replace('"pfc_enable": "3"', '"pfc_enable": ""')),
    ("roce_on_lossy_queue", NVUE + "nv set qos pfc default-global switch-priority 4\n"),
    ("roce_on_lossy_queue", "nv set interface swp1 link mtu 9216\n"),
    ("roce_on_lossy_queue", HOST.replace("106", "162"), NVUE),
    ("trust_mismatch", without(ONYX, "trust"), HOST),
    ("trust_mismatch", HOST.replace("--trust dscp", ""), ONYX),
    ("trust_mismatch", HOST + "mlnx_qos -i ens1 --dscp2prio set,26,5\n", NVUE),
    ("trust_mismatch", NVUE + "nv set qos mapping default-global trust l2\n", HOST),
    ("trust_mismatch", HOST.replace("dscp", "pcp") + VLAN, ONYX),
    ("flow_control_mismatch", HOST.replace("1,0,0,0,0", "1,1,0,0,0"), HOST, HOST),
    ("needs_vlan", POOL),
    ("flow_control_mismatch", HOST.replace("0,1,0", "0,0,1"), SONIC),
    ("flow_control_mismatch", without(HOST, "pfc"), NVUE),
    ("flow_control_mismatch", HOST, PAUSE),
    ("pause_one_way", without(PAUSE, "receive")),
    ("pause_one_way", "ethtool -A ens1 rx off tx on\n"),
    ("pause_one_way", NVUE + "nv set qos pfc default-global rx disable\n"),
    ("pause_one_way", "roce semi-lossless\n"),
    ("pause_with_pfc", "roce\n" + PAUSE),
    ("pause_with_pfc", HOST + "ethtool -A ens1 rx on tx on\n"),
    ("headroom_too_small", ONYX.replace("80K", "30K")),
    ("headroom_too_small", SONIC.replace('"5m"', '"2000m"')),
    ("ecn_after_pfc", ONYX.replace("alpha 1/2", "alpha 1/128")),
    ("ecn_after_pfc", SONIC.replace('"dynamic_th": "0"', '"dynamic_th": "-6"')),
    ("no_ecn", without(ONYX, "ecn")),
    ("pool_oversubscribed", NVUE + "nv set qos traffic-pool roce-lossless memory-percent 70\n"),
    ("pool_oversubscribed", ONYX.replace("2000 shared alpha inf", "2000 shared alpha 1/64")),
    ("pool_oversubscribed", f"{POOL}{HALF}traffic pool r memory percent 60\n"),
    ("pool_oversubscribed", ONYX.replace("4000000", "12M")),
    ("cnp_can_starve", ONYX.replace("6 dcb ets", "3 dcb ets")),
    ("cnp_can_starve", SONIC.replace('"STRICT"', '"DWRR"')),
    ("cnp_can_be_paused", ONYX + PORT + "qos map dscp 48 to switch-priority 3\n"),
    ("cnp_can_be_paused", NVUE + "nv set qos pfc default-global switch-priority 3,6\n"),
    ("cnp_can_be_paused", PAUSE + MARKS),
    ("cnp_disabled", HOST + "echo 0 > /sys/class/net/ens1/ecn/roce_np/enable/3\n"),
    ("ect_missing", HOST.replace("106", "104")),
    ("no_tos", without(HOST, "tos")),
    ("mtu_mismatch", NVUE.replace("9000", "1500"), HOST + "ip link set dev ens1 mtu 9000\n"),
    (
        "mtu_mismatch",
        NVUE + "nv set interface swp1 link mtu 1500\n",
        HOST + "ip l set ens1 mtu 4200",
    ),
    ("flow_control_mismatch", PAUSE.replace("1/8", "1/1-1/8"), ONYX),
    ("mtu_mismatch", ONYX + "interface ethernet 1/5-1/7 mtu 9216 force\n"),
]


@pytest.mark.parametrize("case", MISTAKES, ids=[f"{n}-{m[0]}" for n, m in enumerate(MISTAKES)])
def test_a_mistake_is_found_and_its_commands_mend_it(check, case):
    code, text, *others = case
    found = [f for f in check(text, *others)["findings"] if f["code"] == code]
    assert found
    mended = check(text + "\n".join(line for f in found for line in f["mend"]), *others)
    assert code not in [f["code"] for f in mended["findings"]]
    assert mended["exit_status"] != 1, grave(mended)


def test_headroom_is_an_error_only_where_no_peer_could_be_quick_enough(check):
    def severities(*options):
        return [f["severity"] for f in grave(check(ONYX, options=options))]

    assert severities("--cable", "100m", "--rate", "100G") == []
    assert severities("--cable", "300m", "--rate", "100G") == ["warning"]
    assert severities("--cable", "2km", "--rate", "100G") == ["error"]


def test_a_nic_that_trusts_pcp_is_not_lossless_unless_all_is_on_a_vlan(check):
    pcp, vlan = HOST.replace("dscp", "pcp"), "ip link add link ens1 name v5 type vlan id 5"
    vlan += " egress-qos-map 2:3\n"
    assert [check(ONYX, text)["lossless"] for text in (pcp, pcp + vlan)] == [False, None]
    assert [check(text)["lossless"] for text in (pcp, pcp + vlan)] == [None, True]


def test_what_no_text_states_is_not_taken_for_granted(check):
    assert check("sysctl -w net.ipv4.tcp_ecn=1")["lossless"] is None
    by_dcbx = check(ONYX, HOST.replace("--pfc 0,0,0,1,0,0,0,0", "--dcbx fw"))
    assert (by_dcbx["lossless"], [f["code"] for f in grave(by_dcbx)]) == (None, ["not_modelled"])
    jumbo = check(ONYX, HOST + "ip link set dev ens1 mtu 9000")
    assert any("f0 states no MTU" in f["message"] for f in jumbo["findings"])


def test_headroom_that_the_switch_sizes_for_a_shorter_cable_is_mended(check):
    text = NVUE + "nv set qos pfc default-global cable-length 10\n"
    (finding,) = grave(check(text, options=["--cable", "300m"]))
    assert finding["code"] == "headroom_too_small"
    assert check(text + "\n".join(finding["mend"]), options=["--cable", "300m"])["lossless"]


@pytest.mark.parametrize("line", ["iPool1 size", "ePool1 size", "type lossless"])
def test_a_buffer_that_is_used_but_never_given_leaves_the_verdict_open(check, line):
    text = ONYX + (
        "dcb priority-flow-control enable force\ndcb priority-flow-control priority 3 enable\n"
        "interface ethernet 1/5-1/8 dcb priority-flow-control mode on force\n"
        "interface ethernet 1/5-1/8 ingress-buffer iPort.pg0 map pool iPool0 shared alpha 8\n"
    )
    assert (check(text)["lossless"], check(without(text, line))["lossless"]) == (True, None)


def test_no_ecn_threshold_is_offered_for_a_pool_without_memory(check):
    checked = check("roce\n" + POOL + "traffic pool r memory percent 0\n")
    assert [(f["code"], f["mend"]) for f in grave(checked)] == [("ecn_after_pfc", [])]


def test_cnps_get_their_own_class_where_the_port_trusted_pcp(check):
    text = "nv set interface swp1 link mtu 9216\n"
    (finding,) = (f for f in grave(check(text)) if f["code"] == "cnp_can_starve")
    mended = check(text + "\n".join(finding["mend"]))
    assert [f["code"] for f in grave(mended)] == ["roce_on_lossy_queue"]


def test_one_wrong_port_is_not_blamed_on_the_hops_after_it(check):
    topology = {"leaf_spine": {"spines": 1, "leaves": 2, "hosts_per_leaf": 1}}
    traffic, wrong = {"one": flow(size="1MB")}, {"leaf1:h1": {"trust": "pcp"}}
    checked = check({"topology": topology, "traffic": traffic, "overrides": wrong})
    assert [f["where"] for f in grave(checked)] == [["leaf1:h1"]]


def test_the_pool_that_takes_what_is_left_is_not_counted_as_stated(check):
    text = ONYX + POOL + "traffic pool r memory percent 50\n"
    data = one_switch(2, {"one": flow(size="1MB")}, topology={"link": {"length": "5m"}})
    assert grave(check(data | {"switch": {"config": {"text": text, "like": "1/5"}}})) == []


def test_two_switches_are_checked_against_each_other(check):
    moved = "nv set qos pfc default-global switch-priority 2\n"
    moved += "nv set qos mapping default-global dscp 26 switch-priority 2\n"
    assert check(NVUE + moved)["lossless"]
    both = check(NVUE + moved, ONYX)
    assert ({f["code"] for f in grave(both)}, both["lossless"]) == ({"trust_mismatch"}, None)
    assert {place.split()[0] for f in grave(both) for place in f["where"]} == {"f0"}
    for_nvue, for_onyx = "\n".join(grave(both)[0]["mend"]).split("## On f1:")
    assert check(NVUE + moved + for_nvue, ONYX + for_onyx)["exit_status"] == 0


def test_sonic_buffers_alone_settle_nothing_and_join_the_maps(check):
    tables = json.loads(SONIC.replace('"5m"', '"2000m"'))
    buffers = {name: tables.pop(name) for name in list(tables) if name.startswith("BUFFER")}
    alone = check(buffers)
    assert (alone["lossless"], alone["exit_status"]) == (None, 4)
    assert check(tables)["lossless"] is None  # No platform need have a profile for 2000m.
    assert [f["code"] for f in grave(check(tables, buffers))] == ["headroom_too_small"]


def test_pools_may_add_up_to_the_whole(check):
    assert check(f"{POOL}{HALF}traffic pool r memory percent 50\n{PORT}qos trust L3")["lossless"]


def test_the_buffer_bounds_the_pools(check):
    assert grave(check(ONYX, options=["--buffer", "9MB"])) == []
    assert grave(check(ONYX, options=["--buffer", "8MB"]))[0]["code"] == "pool_oversubscribed"


def test_a_tos_in_a_file_of_its_own_belongs_to_the_same_host(check):
    assert check(NVUE, without(HOST, "tos"), without(HOST, "mlnx_qos"))["lossless"]


def test_a_line_that_is_not_understood_is_no_all_clear(check):
    checked = check(ONYX + PORT + "qos frobnicate")
    assert (checked["lossless"], checked["exit_status"]) == (None, 4)
    assert grave(checked)[0]["sources"] == ["f0:11"]


def test_a_second_recipe_does_not_hide_a_mistake_in_the_first(check, cli):
    first = ONYX.replace("1/5-1/8 qos", "1/5-1/7 qos") + HOST
    (finding,) = grave(check(first + POOL + "interface ethernet 1/1-1/8 qos trust L3"))
    assert (finding["code"], finding["severity"]) == ("trust_mismatch", "warning")
    assert cli("check", "f0:1-13")[0] == 1


def scenario(**sections):
    return one_switch(3, {"t": flow(size="1MB")}, **sections) | {"backend": "auto"}


RING = {
    "topology": {
        "links": [[f"h{n}", f"s{n}"] for n in (1, 2, 3)]
        + [["s1", "s2"], ["s2", "s3"], ["s3", "s1"]],
        "routes": {"s1": {"h3": "s2"}, "s2": {"h1": "s3"}, "s3": {"h2": "s1"}},
    },
    "traffic": {"t": {"from": "h1-h3", "to": ["h3", "h1", "h2"], "pattern": "pairs"}},
}


@pytest.mark.parametrize(
    ("code", "severity", "data"),
    [
        ("trust_mismatch", "error", scenario(overrides={"leaf1:h1": {"trust": "pcp"}})),
        ("trust_mismatch", "warning", scenario(overrides={"leaf1:h3": {"trust": "pcp"}})),
        ("flow_control_mismatch", "error", scenario(nic={"flow_control": "pause"})),
        ("roce_on_lossy_queue", "error", scenario(switch={"dscp_map": {26: 1}})),
        ("pause_one_way", "error", scenario(overrides={"h1": {"obeys_pause": False}})),
        ("headroom_too_small", "error", scenario(switch={"pfc": {"headroom": "10KB"}})),
        ("mtu_mismatch", "error", scenario(overrides={"leaf1:h1": {"mtu": 1500}})),
        ("mtu_mismatch", "error", scenario(overrides={"leaf1:h2": {"mtu": 1500}})),
        ("ecn_after_pfc", "warning", scenario(switch={"ecn": {"min": "150KB"}})),
        ("ect_missing", "warning", scenario(switch={"ecn": {}}, nic={"ect": False})),
        ("pool_oversubscribed", "warning", scenario(switch={"buffer": "100KB"})),
        ("pool_oversubscribed", "warning", scenario(switch={"pools": {"a": {"size": "20MB"}}})),
        ("pfc_deadlock", "error", RING),
        ("pfc_deadlock", "warning", RING | {"traffic": {"t": flow()}}),
    ],
)
def test_a_scenario_is_checked_and_mended_with_set(check, code, severity, data):
    found = [f for f in check(data)["findings"] if f["code"] == code]
    assert found[0]["severity"] == severity
    options = [word for f in found for line in f["mend"] for word in shlex.split(line)]
    assert code not in [f["code"] for f in check(data, options=options)["findings"]]


@pytest.mark.parametrize(
    ("sections", "mend"),
    [
        ({"switch": {"pfc": {"priorities": [4]}}}, "switch.dscp_map={26: 4}"),
        ({"switch": {"ecn": {"min": "150KB"}}}, "switch.ecn.min="),
        ({"nic": {"flow_control": "pause"}}, "nic.flow_control=pfc"),
        ({"overrides": {"leaf*": {"dscp_map": {26: 1}}}}, "overrides.leaf1:h1.dscp_map"),
    ],
)
def test_a_mend_that_all_ports_need_is_given_once_where_that_works(check, sections, mend):
    data = one_switch(4, {"a": flow(src="h1-h3", dst="h3-h4")}, **sections)
    mends = {line for finding in grave(check(data)) for line in finding["mend"]}
    assert any(mend in line for line in mends)
    assert all(("overrides" in line) == ("overrides" in sections) for line in mends)
    assert grave(check(data, options=[w for line in mends for w in shlex.split(line)])) == []


def test_allow_keeps_an_error_from_failing(check):
    data = scenario(overrides={"h1": {"obeys_pause": False}})
    allowed = check(data | {"allow": ["pause_one_way", "flow_control_mismatch"]})
    assert (check(data)["exit_status"], allowed["exit_status"]) == (1, 0)


def test_a_scenario_with_text_is_mended_in_the_texts_dialect(check):
    Path("sw.txt").write_text(ONYX.replace("1/5-1/8 qos", "1/5-1/7 qos"))
    config = {"file": "sw.txt", "like": "1/5", "ports": {"1/8": "h1"}}
    (finding,) = grave(
        check(scenario(switch={"config": config}, topology={"link": {"length": "5m"}}))
    )
    assert (finding["where"], finding["sources"]) == (["leaf1:h1"], ["sw.txt:7"])
    assert finding["mend"] == ["interface ethernet 1/8 qos trust L3"]


def test_checking_runs_no_code_of_the_scenario(check):
    Path("cc.py").write_text("open('ran', 'w')\n")
    data = scenario(nic={"congestion_control": "cc.py:Mine"})
    data["traffic"]["own"] = {"kind": "exec", "from": "h3", "command": ["touch", "ran"]}
    assert check(data)["lossless"]
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", shipped_scenarios())
def test_shipped_scenarios_pass(cli, name):
    status, out, _ = cli("check", name)
    assert status == (name == "ecn-tuning"), out  # That one is lossy on purpose.


def test_check_runs_none_of_a_scenarios_code(check, cli):
    Path("cc.py").write_text("open('ran', 'w')")
    mine = {"congestion_control": "cc.py:Mine"}
    program = flow(kind="exec", command=["touch", "ran"], server=["touch", "ran"])
    scenario = one_switch(2, {"a": flow(), "b": program | {"dscp": 26}}, nic=mine, backend="auto")
    assert check(scenario | {"expect": ["totals.drops == 0"]})["lossless"]
    assert not Path("ran").exists()
    cli("run", "f0", "--set", "traffic={a: {from: h1, to: h2}}", "--backend", "sim")
    assert Path("ran").exists()


def test_switchml_alone_gets_no_word_of_roce(cli):
    status, out, _ = cli("check", "switchml", "--set", "switch.flow_control=none")
    assert (status, "RoCE" in out, "passes are in order" in out) == (0, False, True)


@pytest.mark.parametrize("node", ["spine1", "leaf1", "leaf*"])
@pytest.mark.parametrize("priorities", [[4], [3, 4]])
def test_mends_for_pfc_on_other_priorities_leave_nothing_to_mend(check, node, priorities):
    scenario = one_switch(1, {"a": flow()}, overrides={node: {"pfc": {"priorities": priorities}}})
    scenario["topology"]["leaf_spine"] |= {"spines": 1, "leaves": 2}
    scenario["nic"] = {"pfc": {"priorities": [3]}}
    options = []
    for _ in range(4):  # A priority that is added spreads a link at a time.
        mends = [mend for f in grave(check(scenario, options=options)) for mend in f["mend"]]
        options += (word for mend in mends for word in shlex.split(mend))
    assert options
    assert not any("dscp_map" in option for option in options)
    assert grave(check(scenario, options=options)) == []


def test_a_mend_names_no_port_that_the_text_does_not(check):
    text = (
        "interface ethernet 1/1-1/2 channel-group 7 mode active\ninterface ethernet 1/3 speed 40G"
    )
    (finding,) = grave(check(text))
    named = {command.split()[2] for command in finding["mend"] if command.startswith("interface")}
    assert named == {"7", "1/3"}
    assert any("any other port" in command for command in finding["mend"])
