"""`check` on a folder follows its cabling, and the same folder and cabling drive a run."""

import json
import random
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import testbed
from testbed.checks import all_rules
from testbed.core.errors import BadInput
from testbed.dialects.port_names import SwitchPorts
from testbed.dialects.sources import Reader, Source
from testbed.fabric.host_paths import Paths
from testbed.scenario.changes import parse_assignments
from tests.support import sample_config

ROCE = "nv set qos roce mode lossless\nnv set interface swp1-2,swp49-50 link mtu 9216\n"
PCP = "nv set qos mapping OLD trust l2\nnv set interface {} qos mapping profile OLD\n"
HOST = "mlnx_qos -i eth1 --trust dscp --pfc 0,0,0,1,0,0,0,0\ncma_roce_tos -d mlx5_0 -t {}\n"
UNREAD = "nv set qos no-such-thing on\n"
CABLING = """\
device,port,peer,peer port
gpu1,eth1,leaf1,swp1
gpu2,eth1,leaf1,swp2
gpu3,eth1,leaf2,swp1
gpu4,eth1,leaf2,swp2
leaf1,swp49,spine1,swp1
leaf2,swp49,spine1,swp2
"""
LOSSLESS, LOSSY, OPEN = (True, 0), (False, 1), (None, 4)


def append(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("a") as file:
        file.write(text)


@pytest.fixture
def check(cli):
    for index, name in enumerate(("leaf1", "leaf2", "spine1")):
        append(f"configs/{'abc'[index]}.cfg", f"nv set system hostname {name}\n{ROCE}")
    append("links.csv", CABLING)

    def run(*options):
        status, out, said = cli("check", "configs", "--cabling", "links.csv", "--json", *options)
        assert out, said
        return json.loads(out) | {"said": said, "exit_status": status}

    return run


def verdict(checked):
    return checked["lossless"], checked["exit_status"]


def places(checked, code, severity=None):
    found = (f for f in checked["findings"] if f["code"] == code)
    return [at for f in found if severity in (None, f["severity"]) for at in f["where"]]


def run(**changes):
    scenario = {
        "backend": "sim",
        "topology": {"file": "links.csv", "hosts": "gpu*"},
        "switch": {"config": "configs", "buffer": "2MB"},
        "traffic": {"t": {"from": "gpu1-gpu3", "to": "gpu4", "size": "4MB"}},
    }
    return testbed.run(scenario | changes)


def test_a_healthy_fabric(check):
    checked = check()
    assert verdict(checked) == LOSSLESS
    assert checked["said"].startswith("RoCE is lossless here")
    assert "lossless on DSCP 24-31." in checked["said"]
    assert [device["name"] for device in checked["devices"]] == ["leaf1", "leaf2", "spine1"]
    port = checked["devices"][0]["ports"][0]
    assert (port["name"], port["up"], port["watchdog"]) == ("swp1", True, False)
    assert (port["lossless_dscps"], port["lossless_pcps"]) == (list(range(24, 32)), [])
    assert "leaf1:swp50" in places(checked, "not_cabled", "note")
    assert run()["totals"]["drops"] == 0


def test_a_mistake_is_found_where_a_run_drops_and_its_fix_cures_it(check):
    append("configs/b.cfg", PCP.format("swp49"))
    checked = check()
    assert (verdict(checked), checked["at_fault"]) == (LOSSY, ["leaf2:swp49"])
    assert checked["said"].startswith("RoCE is not lossless here. At fault: leaf2:swp49.")
    error, results = checked["findings"][0], run()
    assert "configs/b.cfg:4" in error["sources"]
    assert results["totals"]["drops"] > 0
    append("configs/b.cfg", "\n".join(error["mend"]))
    assert verdict(check()) == LOSSLESS
    assert run()["totals"]["drops"] == 0
    shutil.rmtree("configs")
    assert testbed.run(results["scenario"])["totals"]["drops"] == results["totals"]["drops"]


def test_only_paths_between_hosts_count(check):
    append("configs/b.cfg", PCP.format("swp50"))
    append("configs/edge.cfg", "nv set system hostname edge\n")
    append("links.csv", "leaf2,swp50,edge,swp1\n")
    assert verdict(check()) == LOSSLESS
    append("links.csv", "gpu5,eth1,edge,swp2\n")
    checked = check()
    assert set(checked["at_fault"]) == {"edge:swp1", "edge:swp2"}
    assert places(checked, "needs_vlan") == ["leaf2:swp50"]
    assert verdict(check("--exclude", "edge")) == LOSSLESS
    assert verdict(check("--exclude", "gpu5:eth*")) == LOSSLESS


def test_a_switch_without_a_configuration(check):
    append("links.csv", "leaf1,swp50,edge,swp1\nleaf1,swp51,edge,swp2\n")
    assert (verdict(check()), run()["totals"]["drops"]) == (LOSSLESS, 0)
    Path("configs/c.cfg").unlink()
    checked = check()
    assert (verdict(checked), places(checked, "no_config", "warning")) == (OPEN, ["spine1"])
    with pytest.raises(BadInput, match="no configuration for spine1"):
        run()


@pytest.mark.parametrize(
    ("name", "port", "expected"),
    [("oob1", "eth0", LOSSLESS), ("oob1", "swp50", LOSSY), ("leaf9", "eth0", LOSSY)],
)
def test_a_management_network_needs_two_signs(check, name, port, expected):
    append(f"configs/{name}.cfg", "nv set interface swp1-3 link state up\n")
    append("links.csv", f"gpu1,eth0,{name},swp1\ngpu2,eth0,{name},swp2\nleaf1,{port},{name},swp3\n")
    checked = check()
    assert verdict(checked) == expected
    assert f"--exclude '{name[:-1]}*'" in checked["said"]


def test_a_devices_files_are_joined_and_cited_apart(check):
    append("configs/leaf1/qos.cfg", "\n" + PCP.format("swp2"))
    checked = check()
    assert checked["at_fault"] == ["leaf1:swp2"]
    assert "configs/leaf1/qos.cfg:2" in checked["findings"][0]["sources"]
    append("configs/leaf1/qos.cfg", "\n".join(checked["findings"][0]["mend"]))
    assert verdict(check()) == LOSSLESS


def test_hosts_texts(check):
    append("configs/hosts.sh", HOST.format(106))
    assert verdict(check()) == LOSSLESS
    append("configs/gpu3.sh", HOST.format(2))
    checked = check()
    assert set(checked["at_fault"]) <= {"gpu3:eth1", "leaf2:swp1"}
    assert checked["findings"][0]["sources"][0] == "configs/gpu3.sh:2"
    assert verdict(checked) == LOSSY


def test_a_nic_that_its_hosts_text_forgets(check):
    append("configs/gpu1.sh", HOST.format(106))
    append("links.csv", "gpu1,eth2,leaf1,swp3\n")
    assert check()["at_fault"] == ["gpu1:eth2"]


def test_ends_that_disagree_and_ports_that_are_shut(check):
    append("configs/a.cfg", "nv set interface swp49 link speed 100G\n")
    append("configs/c.cfg", "nv set interface swp1 link speed 400G\n")
    append("configs/b.cfg", "nv set interface swp1 link state down\n" + PCP.format("swp1"))
    checked = check()
    assert places(checked, "link_mismatch") == ["leaf1:swp49", "spine1:swp1"]
    assert (places(checked, "port_shut"), checked["at_fault"]) == (["leaf2:swp1"], [])
    with pytest.raises(BadInput, match="leaf2:swp1 is cabled, but"):
        run()


def test_a_shut_link_that_cuts_hosts_off_leaves_the_verdict_open(check):
    append("configs/b.cfg", "nv set interface swp49 link state down\n")
    checked = check()
    assert (verdict(checked), places(checked, "port_shut")) == (OPEN, ["leaf2:swp49"])
    append("links.csv", "leaf2,swp50,spine1,swp50\n")
    assert verdict(check()) == LOSSLESS


def test_uplinks_that_are_small_at_both_ends(check):
    for name, ports in zip("abc", ("swp49", "swp49", "swp1-2"), strict=True):
        append(f"configs/{name}.cfg", f"nv set interface {ports} link mtu 1500\n")
    uplinks = {"leaf1:swp49", "leaf2:swp49", "spine1:swp1", "spine1:swp2"}
    assert set(check()["at_fault"]) == uplinks
    assert run()["totals"]["drops"] > 0
    # One host with a small MTU does not make the others' packets small.
    for n, mtu in enumerate((9000, 9000, 9000, 1500), 1):
        append(f"configs/gpu{n}.sh", HOST.format(106) + f"ip link set eth1 mtu {mtu}\n")
    assert set(check()["at_fault"]) == uplinks
    # Jumbo frames that stay on leaf1 do no harm.
    append("configs/gpu3.sh", "ip link set eth1 mtu 1500\n")
    assert verdict(check()) == LOSSLESS


def test_a_file_that_may_be_a_part_of_a_device_is_never_passed_over(check):
    append("configs/leaf2-patch.cfg", PCP.format("swp49"))
    assert verdict(check()) == OPEN
    assert verdict(check("--exclude", "leaf2-patch")) == LOSSLESS
    Path("configs/leaf2").mkdir()
    Path("configs/leaf2-patch.cfg").rename("configs/leaf2/leaf2-patch.cfg")
    assert check()["at_fault"] == ["leaf2:swp49"]


def test_a_wrong_tos_is_put_right_at_the_host_alone(check):
    append("configs/b.cfg", "nv set qos mapping default-global dscp 32 switch-priority 3\n")
    append("configs/hosts.sh", HOST.format(130))
    (lossy,) = (f for f in check()["findings"] if f["code"] == "roce_on_lossy_queue")
    assert "spine1:swp2" in lossy["where"]
    assert {" 106" in line for line in lossy["mend"]} == {True}


def test_a_switch_on_another_priority_is_put_right_alone(check):
    Path("configs/b.cfg").write_text(
        sample_config("nxos").replace("leaf1", "leaf2").replace("pfc-cos 3", "pfc-cos 4")
    )
    Path("links.csv").write_text(CABLING.replace("leaf2,swp", "leaf2,Eth1/").replace("/49", "/4"))
    checked = check()
    fix = checked["findings"][0]["mend"]
    assert not any(line.startswith(("## On", "nv ")) for line in fix)
    append("configs/b.cfg", "\n".join(fix))
    assert (verdict(checked), verdict(check())) == (LOSSY, LOSSLESS)


def test_containerlabs_eth1_is_sonics_ethernet0():
    (config,) = Source("f", sample_config("sonic")).read().configs
    assert [SwitchPorts(config).full_name(f"eth{n}") for n in (1, 2)] == ["Ethernet0", "Ethernet4"]


def test_before_shows_shapers_and_only_the_map_that_is_trusted(cli):
    append("old.cfg", sample_config("eos"))
    append("new.cfg", sample_config("eos") + "int Et1/1\nno qos trust\nshape rate 1000000 kbps\n")
    _, out, _ = cli("check", "new.cfg", "--before", "old.cfg", "--json")
    after = {change["setting"]: change["after"] for change in json.loads(out)["changes"]}
    assert (after["shaper"], after["DSCPs of priority 3"]) == ("1Gbit", "none")


@pytest.mark.parametrize(("name", "expected"), [("eth49", LOSSY), ("SWP49", LOSSY), ("up1", OPEN)])
def test_a_port_under_another_name_is_never_passed_over(check, name, expected):
    append("configs/b.cfg", PCP.format("swp49"))
    Path("links.csv").write_text(CABLING.replace("leaf2,swp49", f"leaf2,{name}"))
    assert verdict(check()) == expected


def test_an_unread_line_casts_doubt_only_on_its_own_links(check):
    append("configs/b.cfg", PCP.format("swp1"))
    append("configs/a.cfg", UNREAD)
    assert verdict(check()) == LOSSY
    append("configs/b.cfg", UNREAD)
    assert verdict(check()) == OPEN


def test_a_long_cable_in_the_plan(check):
    text = CABLING.replace("peer port", "peer port,length,speed")
    Path("links.csv").write_text(text.replace("spine1,swp2", "spine1,swp2,10km,400G"))
    assert set(places(check(), "headroom_too_small", "error")) == {"leaf2:swp49", "spine1:swp2"}


def test_cabling_without_hosts_settles_nothing(check):
    Path("links.csv").write_text("".join(n for n in CABLING.splitlines(True) if "gpu" not in n))
    assert verdict(check()) == OPEN


def test_before_fails_only_for_what_is_new(check):
    append("configs/b.cfg", PCP.format("swp1") + UNREAD)
    append("configs/a.cfg", PCP.format("swp1"))
    shutil.copytree("configs", "main")
    Path("configs/b.cfg").write_text("# moved down\n" + Path("main/b.cfg").read_text())
    same = check("--before", "main")
    assert (verdict(same), same["changes"], same["resolved"]) == ((False, 0), [], [])
    append("configs/a.cfg", PCP.format("swp2"))
    worse = check("--before", "main", "--junit", "check.xml")
    assert worse["exit_status"] == 1
    assert {at for f in worse["findings"] if f["severity"] == "error" for at in f["new_at"]} == {
        "leaf1:swp2"
    }
    change = {"where": ["leaf1:swp2"], "setting": "lossless DSCPs", "before": "24-31"}
    assert worse["changes"][0] == change | {"after": "none"}
    failed = ElementTree.parse("check.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["verdict", "no trust_mismatch at leaf1:swp2"]
    Path("configs/a.cfg").write_text(f"nv set system hostname leaf1\n{ROCE}")
    better = check("--before", "main")
    assert (better["exit_status"], better["resolved"][0]["where"]) == (0, ["leaf1:swp1"])


def test_before_compares_two_files_of_other_names(cli):
    append("old.cfg", ROCE + PCP.format("swp1"))
    append("new.cfg", ROCE + PCP.format("swp1") + "nv set interface swp2 link mtu 9000\n")
    status, out, _ = cli("check", "new.cfg", "--before", "old.cfg", "--json")
    assert (status, [change["setting"] for change in json.loads(out)["changes"]]) == (0, ["MTU"])


def test_a_folder_without_cabling(check, cli):
    append("configs/README.md", "Our switches\n")
    append("configs/b.cfg.bak", PCP.format("swp1"))
    assert cli("check", "configs")[0] == 0
    append("configs/other.cfg", "frobnicate qos\n")
    assert cli("check", "configs")[0] == 4
    assert cli("check", "configs", "--exclude", "other")[0] == 0


def test_a_copied_reading_equals_its_own():
    texts = [
        f"nv set system hostname leaf{n}\nnv set interface swp1 ip address 198.18.0.{n}/31\n{ROCE}"
        for n in (1, 2)
    ]
    reader, (first, second) = Reader(), (Source(f"f{n}", text) for n, text in enumerate(texts))
    reader.read(first)
    [copied], [own] = reader.read(second).configs, second.read().configs
    assert reader.originals[second] is first
    assert (copied, copied.hostname) == (own, "leaf2")
    assert copied.ports["swp1"].origins == own.ports["swp1"].origins


@pytest.mark.parametrize("seed", range(4))
def test_like_links_hide_no_finding(check, monkeypatch, seed):
    draw = random.Random(seed)
    mistakes = [PCP, "nv set interface {} link mtu 1500\n", ""]
    for name in "abc":
        append(f"configs/{name}.cfg", draw.choice(mistakes).format(draw.choice(["swp1", "swp2"])))
    for n in range(1, 5):
        text = HOST.format(draw.choice([106, 106, 104, 2])) + "ip link set eth1 mtu 9000\n"
        append(f"configs/gpu{n}.sh", text)

    def found():
        return {(f["code"], f["severity"], at) for f in check()["findings"] for at in f["where"]}

    sampled = found()
    monkeypatch.setattr(all_rules, "_OF_LINKS", set())
    assert sampled == found()


@pytest.mark.parametrize("seed", range(20))
def test_paths_are_those_of_a_search_for_each_pair(seed):
    draw, nodes = random.Random(seed), "abcdefgh"
    links = [draw.sample(nodes, 2) for _ in range(9)]
    trunks, edges = [pair for a, b in links for pair in ((a, b), (b, a))], draw.sample(nodes, 3)
    far = {(a, b): 0 if a == b else 1 if (a, b) in trunks else 99 for a in nodes for b in nodes}
    for via in nodes:
        far = {(a, b): min(own, far[a, via] + far[via, b]) for (a, b), own in far.items()}
    carried, _ = Paths(trunks, edges).follow({edge: [edge] for edge in edges}, lambda _, p: p)
    for (a, b), packets in zip(trunks, carried, strict=True):
        sources = {s for s in edges for d in edges if far[s, a] + 1 + far[b, d] == far[s, d] < 99}
        assert set(packets) == sources


@pytest.mark.parametrize(("size", "locks"), [(3, False), (5, True)])
def test_a_ring_can_deadlock(check, size, locks):
    shutil.rmtree("configs")
    rows = ["device,port,peer,peer port"]
    for n in range(size):
        append(f"configs/s{n}.cfg", ROCE)
        rows += f"gpu{n},eth1,s{n},swp1", f"s{n},swp49,s{(n + 1) % size},swp50"
    Path("links.csv").write_text("\n".join(rows))
    assert len(places(check(), "pfc_deadlock")) == size * locks


@pytest.mark.parametrize(
    ("changes", "is_lossless"),
    [
        ({}, True),
        ({"switch.flow_control": "pause"}, True),
        ({"switch.flow_control": "none"}, False),
        ({"switch.pfc.priorities": "[4]"}, False),
        ({"overrides.h1.flow_control": "none"}, False),
        ({"overrides.h1.flow_control": "pause"}, False),
        ({"overrides.h1.obeys_pause": "false"}, False),
        ({"overrides.h2.flow_control": "none"}, False),
        ({"overrides.h2.sends_pause": "false"}, False),
        ({"overrides.h2.dscp_map": "{26: 4}", "overrides.h2.pfc.priorities": "[4]"}, False),
        ({"nic.model": "connectx5", "switch.flow_control": "none"}, False),
    ],
)
def test_check_and_a_run_with_a_slow_receiver_agree_on_back_to_back_hosts(
    cli, changes, is_lossless
):
    append(
        "pair.yaml", "topology: {links: [[h1, h2]]}\ntraffic: {a: {from: h1, to: h2, size: 1MB}}\n"
    )
    options = [word for item in changes.items() for word in ("--set", "=".join(item))]
    checked = json.loads(cli("check", "pair.yaml", "--json", *options)[1])
    assert checked["lossless"] is is_lossless

    def drops(*more):
        slow = "faults=[{kind: slow_receiver, at: h2, rate: 10G}]"
        changed = parse_assignments([*options[1::2], *more, slow, "duration=200us"])
        return testbed.run("pair.yaml", set=changed, backend="sim")["totals"]["drops"]

    assert (drops() == 0) is is_lossless
    mends = (shlex.split(line)[1] for finding in checked["findings"] for line in finding["mend"])
    assert drops(*dict.fromkeys(mends)) == 0


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (HOST.format(106), LOSSLESS),
        (
            "mlnx_qos -i eth1 --trust dscp --pfc 0,0,0,0,1,0,0,0\ncma_roce_tos -d mlx5_0 -t 130\n",
            LOSSY,
        ),
        ("mlnx_qos -i eth1 --trust dscp --pfc 0,0,0,0,0,0,0,0\n", LOSSY),
    ],
)
def test_hosts_that_are_cabled_back_to_back_must_pause_each_other(cli, other, expected):
    append("configs/gpu1.sh", HOST.format(106))
    append("configs/gpu2.sh", other)
    append("links.csv", "device,port,peer,peer port\ngpu1,eth1,gpu2,eth1\n")
    status, out, _ = cli("check", "configs", "--cabling", "links.csv", "--json")
    assert (json.loads(out)["lossless"], status) == expected


def test_a_cause_reads_as_a_sentence_about_its_ports(check):
    def causes():
        return [finding["message"].partition("\n")[0] for finding in check()["findings"]]

    append("configs/a.cfg", PCP.format("swp49"))
    assert any(cause.startswith("Cause: leaf1:swp49 trusts PCP") for cause in causes())
    append("configs/b.cfg", PCP.format("swp49"))
    assert any(c.startswith("Cause: Each of leaf1:swp49, leaf2:swp49 trusts") for c in causes())
