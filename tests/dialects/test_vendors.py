"""What EOS, NX-OS, Junos, OS10 and Enterprise SONiC each make of their commands."""

import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.api import prepare
from testbed.checks.config_files import Source, check_sources
from testbed.checks.config_layout import Assumptions
from testbed.core.errors import BadInput
from testbed.core.qos import Marking, Watchdog
from testbed.core.units import MILLISECOND
from testbed.dialects.nested.interfaces import numbers
from testbed.dialects.read import read
from testbed.dialects.registry import BY_NAME
from testbed.dialects.text import without_secrets
from testbed.fabric.chips.profiles import CHIPS, chosen_chip
from testbed.sweep.base_scenario import BaseScenario
from testbed.sweep.tune.ranges import parse_ranges
from testbed.sweep.tune.recipes import recipes
from tests.support import sample_config

FIRST_PORT = {
    "eos": "Ethernet1/1",
    "nxos": "Ethernet1/1",
    "junos": "et-0/0/0",
    "os10": "ethernet1/1/1",
    "enterprise-sonic": "Eth1/1",
}
every_vendor = pytest.mark.parametrize("dialect", FIRST_PORT)
COS = "class-of-service"


def device(text):
    reading = read(text, "f")
    assert [each for each in reading.diagnostics if each.severity != "note"] == []
    (config,) = reading.configs
    return config


def edited(dialect, commands):
    """The sample and more commands, where ' / ' ends a line and PORT opens the first port."""
    commands = commands.replace("PORT", f"interface {FIRST_PORT[dialect]}")
    return sample_config(dialect) + commands.replace(" / ", "\n") + "\n"


def check(text, **given):
    return check_sources([Source("f", text)], Assumptions(**given))


def lossless_dscps(port):
    return [dscp for dscp in range(64) if port.classify(dscp, None) in port.pfc_tx & port.pfc_rx]


@pytest.mark.parametrize(
    ("dialect", "dscps", "queues", "ecn", "watchdog_ms", "management"),
    [
        ("eos", range(24, 32), (3, 6), (100_000, 900_000), (200, 400), "Management1"),
        ("nxos", [26], (3, 7), (102_400, 921_600), (100, 1000), "mgmt0"),
        ("junos", [26], (4, 3), (150_000, 900_000), (200, 200), "em0"),
        ("os10", [26], (3, 6), (102_400, 921_600), None, "mgmt1/1/1"),
        ("enterprise-sonic", [26], (3, 6), (100_000, 900_000), (200, 400), "Management0"),
    ],
)
def test_a_running_configuration_is_read(dialect, dscps, queues, ecn, watchdog_ms, management):
    config = device(sample_config(dialect))
    port = config.ports[FIRST_PORT[dialect]]
    assert (config.dialect, config.hostname, config.management) == (dialect, "leaf1", {management})
    assert (len(config.ports), config.shut, port.mtu, port.pfc_tx) == (5, set(), 9000, {3})
    assert lossless_dscps(port) == list(dscps)
    assert tuple(port.classes[port.dscp_map[dscp]] for dscp in (26, 48)) == queues
    assert (port.marking, queues[1] in port.strict_classes) == (Marking(*ecn, 0.2), True)
    assert port.watchdog == (watchdog_ms and Watchdog(*(n * MILLISECOND for n in watchdog_ms)))


ACL = "ip access-list IN / 10 deny {} / 20 permit ip any any / PORT / ip access-group IN in"
BY_LIST = (
    "ip access-list L / permit {} / class-map type qos match-any C / match access-group name L / "
    "policy-map type qos SORT / class C insert-before DATA / set qos-group 1"
)
FILTER = (
    "set firewall family inet filter F term a from {} / "
    "set firewall family inet filter F term a then discard / "
    "set firewall family inet filter F term b then accept / "
    "set interfaces et-0/0/0 unit 0 family inet filter input F"
)
REWRITE = (
    f"set {COS} rewrite-rules dscp R forwarding-class DATA loss-priority low code-point {{}} / "
    f"set {COS} interfaces et-* rewrite-rules dscp R"
)
ACCESS = "interface Vlan7 / ip address 198.18.7.1/24 / {} / interface Ethernet9/1 / "
ACCESS += "switchport access vlan 7 / service-profile RDMA"


@pytest.mark.parametrize(
    ("dialect", "commands", "lossless", "says"),
    [
        ("eos", "qos map dscp 26 to traffic-class 2", False, "roce_on_lossy_queue"),
        ("eos", "qos map traffic-class 3 to dscp 8", True, None),
        ("eos", "qos map traffic-class 3 to dscp 8 / qos rewrite dscp", None, "not_modelled"),
        ("eos", "priority-flow-control all off", False, "roce_on_lossy_queue"),
        ("eos", "qos profile RDMA / default qos trust", True, "unconfirmed_default"),
        ("eos", "PORT / no qos trust", False, "trust_mismatch"),
        ("eos", "PORT / service-profile RMDA", False, "undefined_policy"),
        ("eos", "PORT / no qos trust / storm-control all level 1", False, "may_drop"),
        ("eos", "qos profile SPARE / qos trust what", True, "unbound_policy"),
        ("eos", "qos profile RDMA / qos trust what", None, "not_understood"),
        ("eos", "PORT / shutdown / no qos trust /  frobnicate", True, None),
        ("eos", "PORT / frobnicate", None, "not_modelled"),
        ("eos", "banner motd / qos trust nobody / EOF", True, None),
        ("eos", ACL.format("tcp any any eq ssh"), True, None),
        ("eos", ACL.format("udp any any eq 53"), True, None),
        ("eos", ACL.format("udp any any range 4000 5000"), None, "may_drop"),
        ("eos", ACL.format("ip 198.18.9.0/24 any"), None, "may_drop"),
        ("eos", ACCESS.format("mtu 9000"), True, None),
        ("eos", ACCESS.format("description standard"), None, "may_drop"),
        ("nxos", "PORT / no service-policy type qos input SORT", False, "trust_mismatch"),
        ("nxos", "no class-map type qos match-any DATA", False, "not defined"),
        (
            "nxos",
            "system qos / no service-policy type network-qos FABRIC",
            False,
            "no port that is up",
        ),
        ("nxos", "PORT / priority-flow-control mode auto", None, "may_drop"),
        ("nxos", "policy-map type qos SORT / class DATA / police cir 1 gbps", None, "may_drop"),
        ("nxos", "policy-map type qos SORT / class NOTIFY / police cir 1 gbps", True, None),
        ("nxos", BY_LIST.format("udp any any eq 4791"), False, "trust_mismatch"),
        ("nxos", BY_LIST.format("tcp any any"), True, None),
        ("nxos", BY_LIST.format("ip host 198.18.0.9 any"), None, "not_modelled"),
        ("nxos", "policy-map type control-plane P / class c / police pps 9", True, None),
        (
            "nxos",
            "policy-map type network-qos FABRIC / class type network-qos c-8q-nq3 / mtu 2240",
            None,
            "may_drop",
        ),
        ("junos", f"deactivate {COS} interfaces et-* unit *", False, "roce_on_lossy_queue"),
        ("junos", f"deactivate {COS} / activate {COS}", True, None),
        ("junos", f"delete {COS} forwarding-classes class DATA no-loss", False, None),
        ("junos", f"edit {COS} congestion-notification-profile PAUSE / delete output", False, None),
        ("junos", f"delete {COS} schedulers BULK explicit-congestion-notification", None, None),
        ("junos", f"set {COS} interfaces et-* scheduler-map SNED", None, "not defined"),
        ("junos", f"set {COS} interfaces et-0/0/0 scheduler-map SEND", True, "unconfirmed"),
        ("junos", "set interfaces et-0/0/0 apply-groups-except JUMBO", None, "mtu_mismatch"),
        ("junos", "set apply-groups MISSING", None, "not defined"),
        ("junos", f"rename {COS} schedulers BULK to OTHER", None, "not_modelled"),
        ("junos", "system {", None, "not_modelled"),
        ("junos", FILTER.format("protocol tcp"), True, None),
        ("junos", FILTER.format("destination-port 4791"), None, "may_drop"),
        ("junos", REWRITE.format("af31"), True, None),
        ("junos", REWRITE.format("cs1"), None, "not_modelled"),
        (
            "junos",
            f"set {COS} shared-buffer ingress buffer-partition lossless-headroom percent 0",
            None,
            "may_drop",
        ),
        ("os10", "PORT / flowcontrol receive on", False, "pause_with_pfc"),
        ("os10", "wred MARK / no random-detect ecn", None, "may_drop"),
        ("os10", "system qos / no trust-map dscp", False, "unconfirmed"),
        ("os10", "policy-map type network-qos NO_DROP / class DATA / no pause", False, None),
        ("enterprise-sonic", "no roce enable", None, "may_drop"),
        ("enterprise-sonic", "PORT / no qos-map tc-pg", False, "roce_on_lossy_queue"),
        (
            "enterprise-sonic",
            "qos map pfc-priority-queue STOP / pfc-priority 3 queue 2",
            False,
            None,
        ),
    ],
)
def test_a_change_gives_its_verdict(dialect, commands, lossless, says):
    checked = check(edited(dialect, commands))
    assert checked.lossless is lossless
    assert says is None or any(says in f"{f.code} {f.message}" for f in checked.findings)


@pytest.mark.parametrize(
    ("dialect", "commands", "channel"),
    [
        ("eos", "PORT / channel-group 7 mode active / int po7 / no switchport", "Port-Channel7"),
        ("nxos", "PORT / channel-group 7 mode active / interface po7", "port-channel7"),
        ("os10", "PORT / channel-group 7 / interface port-channel 7", "port-channel7"),
        ("enterprise-sonic", "PORT / channel-group 7 / interface PortChannel 7", "PortChannel7"),
        ("junos", "set interfaces et-0/0/0 ether-options 802.3ad ae7", "ae7"),
    ],
)
def test_a_member_follows_its_port_channel(dialect, commands, channel):
    more = "set interfaces ae7 mtu 5014 / set interfaces ae7 disable"
    more = more if dialect == "junos" else f"mtu {5032 if dialect == 'os10' else 5000} / shutdown"
    config, name = device(edited(dialect, f"{commands} / {more}")), FIRST_PORT[dialect]
    assert (config.port_channels, config.shut) == ({name: channel}, {name})
    assert config.ports[name].mtu == 5000


@pytest.mark.parametrize(
    ("dialect", "short", "full"),
    [
        ("eos", "Et1/1", "Ethernet1/1"),
        ("eos", "eth2_1", "Ethernet2/1"),
        ("nxos", "Eth1/1", "Ethernet1/1"),
        ("junos", "et-0/0/1:2.0", "et-0/0/1:2"),
        ("os10", "Eth 1/1/4:1", "ethernet1/1/4:1"),
        ("enterprise-sonic", "Ethernet1/2", "Eth1/2"),
        ("enterprise-sonic", "Ethernet48", "Ethernet48"),
    ],
)
def test_a_short_name_is_spelt_out(dialect, short, full):
    assert BY_NAME[dialect].full_port_name(short) == full


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ethernet1/1/1 - 2", "1/1/1 1/1/2"),
        ("Et1-2/1,5/1", "1/1 2/1 5/1"),
        ("Ethernet 1/1-1/2, Ethernet1/9", "1/1 1/2 1/9"),
        ("ethernet1/1/1:1-1/1/2:2", "1/1/1:1 1/1/1:2 1/1/2:1 1/1/2:2"),
    ],
)
def test_ranges_of_ports(text, expected):
    assert numbers(text) == expected.split()


def test_a_nexus_3000_takes_its_mtu_and_its_buffer_from_its_classes():
    text = (
        "class-map type qos match-all R / match cos 3 / class-map type queuing R / "
        "match qos-group 3 / class-map type network-qos R / match qos-group 3 / "
        "policy-map type qos IN / class R / set qos-group 3 / policy-map type queuing Q / "
        "class type queuing R / pause buffer-size 90000 pause-threshold 30000 "
        "resume-threshold 20000 / "
        "policy-map type network-qos N / class type network-qos R / mtu 2240 / pause no-drop / "
        "system qos / service-policy type qos input IN / service-policy type network-qos N / "
        "interface Ethernet1/1 / priority-flow-control mode on / "
        "service-policy type queuing input Q"
    ).replace(" / ", "\n")
    port = device(text).ports["Ethernet1/1"]
    buffer = port.group_buffers[3]
    assert (port.trust, port.pfc_tx, port.mtu, lossless_dscps(port)) == ("pcp", {3}, 2240, [])
    assert (buffer.limit, buffer.headroom, buffer.xon_offset) == (30_000, 60_000, 10_000)
    (short,) = (f for f in check(text, cable_mm=2 * 10**6).findings if "headroom" in f.code)
    assert any("pause buffer-size" in line for line in short.fix_lines)


def test_a_nexus_9000_may_size_its_buffer_where_it_names_the_cos():
    sized = "pause buffer-size 300000 pause-threshold 90000 resume-threshold 80000 pfc-cos 3"
    port = device(sample_config("nxos").replace("pause pfc-cos 3", sized)).ports["Ethernet1/1"]
    assert (port.pfc_tx, port.group_buffers[3].headroom) == ({3}, 210_000)


def test_roce_enable_alone_is_enterprise_sonics_preset():
    port = device("roce enable\ninterface Eth1/1\n mtu 9216").ports["Eth1/1"]
    assert lossless_dscps(port) == [4, 24, 26]


@pytest.mark.parametrize(
    ("dialect", "command"),
    [("junos", "input cable-length 250"), ("enterprise-sonic", "cable-length 300m")],
)
def test_a_long_cable_needs_its_length(dialect, command):
    checked = check(sample_config(dialect), cable_mm=250_000)
    assert checked.lossless is not True
    assert any(command in line for finding in checked.findings for line in finding.fix_lines)


def test_a_fix_has_one_command_in_each_line():
    finding = check(edited("eos", "PORT / no qos trust")).findings[0]
    assert finding.fix_lines == ["interface Ethernet1/1", "  qos trust dscp"]


def test_a_port_that_is_shut_down_is_not_at_fault_on_a_lossy_switch():
    checked = check(edited("eos", "priority-flow-control all off / PORT / shutdown"))
    assert checked.as_json()["at_fault"] == ["Ethernet2/1", "Ethernet3/1", "Ethernet4/1"]


def test_a_breakout_port_is_named_once():
    (odd,) = (
        f for f in check(edited("junos", "set interfaces et-0/0/9:1 mtu 9100")).findings if f.where
    )
    assert odd.message.startswith("Cause: et-0/0/9:1 has an MTU")


def test_no_fix_lowers_an_mtu():
    checked = check(edited("eos", "interface Ethernet2/1,3/1,4/1 / mtu 1500"))
    assert [(f.where, f.fix) for f in checked.findings if f.code == "mtu_mismatch"] == [
        (["Ethernet1/1"], ())
    ]


def as_set_commands(curly):
    path, lines = [], []
    for line in (re.sub(" ?##.*", "", line).strip() for line in curly.splitlines()):
        if line.endswith(";"):
            lines.append(" ".join(["set", *path, line[:-1]]))
        path = [*path, line[:-2]] if line.endswith("{") else path[:-1] if line == "}" else path
    return "\n".join(lines)


def test_junos_reads_the_same_in_each_form():
    curly = sample_config("junos")
    one_line = " ".join(re.sub("##.*", "", curly).split())
    inactive = curly + f"{COS} {{\n inactive: interfaces {{\n /* off\n for now */\n }}\n}}"
    assert device(as_set_commands(curly)) == device(one_line) == device(curly) != device(inactive)
    part = curly[curly.index(COS) :].split("\n", 1)[1].rpartition("}")[0]
    shown = f"ops@leaf1> show configuration {COS} | no-more\n{part}\nops@leaf1> "
    assert lossless_dscps(device(shown).ports["*"]) == [26]


def test_junos_prefers_its_own_statement_then_the_nearer_and_the_first_group():
    groups = (f"set groups G{n} interfaces <et-*> mtu {n}014" for n in (2, 3, 4))
    text = " / ".join(groups) + (
        " / set interfaces et-0/0/1 apply-groups [ G2 G3 ] / set interfaces et-0/0/2 mtu 5014"
        " / set apply-groups G4 / set interfaces interface-range R member et-0/0/[3-4]"
        " / set interfaces interface-range R mtu 6014"
    )
    ports = device(edited("junos", text)).ports
    assert [ports[f"et-0/0/{n}"].mtu for n in range(5)] == [9000, 2000, 5000, 6000, 6000]


SHOW = {
    "eos": "leaf1#show running-config",
    "nxos": "leaf1# show running-config",
    "junos": "{master:0}\nops@leaf1> show configuration",
    "os10": "leaf1# show running-configuration",
    "enterprise-sonic": "admin@leaf1:~$ sonic-cli\nleaf1# show running-configuration",
}


def captured(text, dialect):
    more = "---(more 45%)---\r                \r" if dialect == "junos" else " --More-- \x1b[K\r"
    lines = (more * (n % 7 == 6) + line for n, line in enumerate(text.splitlines()))
    prompt = re.match(r".*?[#>]", SHOW[dialect].splitlines()[-1])[0]
    rest = [f"{prompt} show interfaces counters", "Port  pause frames", "qos drops 0", prompt]
    return "\r\n".join(["Last login: Mon Mar  3 from 198.18.0.9", SHOW[dialect], *lines, *rest])


def typed(text, dialect):
    if dialect == "junos":
        return "".join(f"[edit]\nops@leaf1# {x}\n\n" for x in as_set_commands(text).splitlines())
    modes = (("config-if" if x[:1] == " " else "config", x.strip()) for x in text.splitlines())
    return "".join(f"leaf1({mode})# {line}\n" for mode, line in modes)


SAVED = {
    "captured": captured,
    "typed": typed,
    "flat": lambda text, _: re.sub(r"(?m)^ +", "", text),
    "tabs": lambda text, _: re.sub(r"(?m)^ +", lambda spaces: "\t" * len(spaces[0]), text),
    "indented": lambda text, _: re.sub(r"(?m)^", "    ", text),
    "double spaced": lambda text, _: text.replace("\n", "  \n\n"),
    "hard spaces": lambda text, _: text.replace(" ", "\N{NO-BREAK SPACE}"),
    "prose": lambda text, _: f"RoCE and QoS\n\nThis is how we set up PFC:\n```\n{text}```\nDone.",
    "masked": lambda text, _: without_secrets(text),
}


@every_vendor
@pytest.mark.parametrize("how", SAVED)
def test_a_text_reads_the_same_however_it_was_saved(dialect, how):
    clean, saved = (
        device(sample_config(dialect)),
        device(SAVED[how](sample_config(dialect), dialect)),
    )
    assert (saved, saved.hostname, saved.shut) == (clean, clean.hostname, clean.shut)


def test_a_command_that_the_switch_refused_is_left_out():
    refused = "leaf1(config)#priority-flow-control all off\n          ^\n% Invalid input\n"
    reading = read(sample_config("eos") + refused, "f")
    assert reading.configs[0].ports["Ethernet1/1"].pfc_tx == {3}
    assert any("% Invalid input" in each.message for each in reading.diagnostics)


def test_a_transcript_of_two_switches_gives_two_and_a_page_keeps_its_host():
    text = sample_config("eos")
    both = f"leaf1#show run\n{text}leaf2#show run\n{text.replace('leaf1', 'leaf2')}"
    configs = read(both + sample_config("host"), "f").configs
    assert [c.hostname or c.dialect for c in configs] == ["leaf1", "leaf2", "host"]


def test_a_dialect_that_is_chosen_wins_over_the_guess():
    text = "hostname s\ninterface Ethernet1/1\n mtu 9000"
    guess = read(text, "f")
    assert (guess.configs[0].dialect, "--dialect" in guess.diagnostics[0].message) == ("eos", True)
    assert read(text, "f", dialect="nxos").configs[0].dialect == "nxos"


def test_the_model_in_an_eos_header_chooses_the_chip():
    text = sample_config("eos")
    named = text.replace("(EOS-", "(DCS-7060X6-64PE, EOS-")
    assert chosen_chip(None, device(text).hwsku) is None
    assert chosen_chip(None, device(named).hwsku) is CHIPS["tomahawk5"]


@pytest.mark.parametrize(
    ("dialect", "commands"),
    [
        ("eos", "PORT / speed 100g-2 / uc-tx-queue 3 / shape rate 8 percent"),
        ("eos", "PORT / uc-tx-queue 3 / shape rate 8000000"),
        ("nxos", "policy-map type queuing SEND / class c-out-8q-q3 / shape min 0 bps max 8 gbps"),
        ("junos", f"set {COS} schedulers FIRST shaping-rate 8g"),
        ("os10", "policy-map type queuing SEND / class Q3 / shape min mbps 9 max mbps 8000"),
        ("enterprise-sonic", "qos scheduler-policy SEND / queue 3 / pir 8000000"),
    ],
)
def test_a_queues_shaper_is_read(dialect, commands):
    port = device(edited(dialect, commands)).ports[FIRST_PORT[dialect]]
    assert (port.class_shapes_bps[3], port.shape_bps) == (8 * 10**9, None)


LINES = {name: sample_config(name).splitlines() for name in FIRST_PORT}
WORDS = [
    "no",
    "default",
    "exit",
    "{",
    "}",
    "[",
    "]",
    ";",
    '"',
    "/*",
    "<*>",
    "0",
    "8",
    "1-",
    "9" * 30,
]
WORDS += ["1-99999", "²", "delete", "set", "edit", "inactive:", "apply-groups", "banner motd #", ""]


@given(st.sampled_from(list(FIRST_PORT)), st.data())
def test_a_mangled_text_is_judged_or_refused(dialect, data):
    lines = list(LINES[dialect])
    place = st.integers(0, len(lines) - 1)
    for number, other, word in data.draw(
        st.lists(st.tuples(place, place, st.sampled_from(WORDS) | st.text(max_size=4)), max_size=9)
    ):
        words = lines[other if word == "" else number].split(" ")
        at = other % len(words)
        lines[number] = " ".join([*words[:at], word, *words[at + other % 2 :]])
    text = "\n".join(lines)
    with contextlib.suppress(BadInput):
        assert check(text).exit_status in (0, 1, 4)
        assert read(without_secrets(text), "f").configs == read(text, "f").configs


@given(st.sampled_from(list(FIRST_PORT)), st.text())
def test_any_text_is_read_or_refused(dialect, text):
    with contextlib.suppress(BadInput):
        assert all(c.ports for c in read(text, "f", dialect=dialect).configs)


@every_vendor
def test_tunes_commands_give_the_tuned_marking(dialect):
    base = BaseScenario("ecn-tuning", {"switch.config": {"text": sample_config(dialect)}})
    best = {"switch.ecn.min": "60KB", "switch.ecn.max": "600KB", "switch.ecn.probability": 0.3}
    ends = ["9KB..99KB", "200KB..900KB", "0.1..1"]
    ranges = parse_ranges(list(map("{}={}".format, best, ends)), base)[0]
    title = BY_NAME[dialect].title
    (recipe,) = (each for each in recipes(base, ranges, best) if each.title == title)
    scenario = base.written({"switch.config": {"text": sample_config(dialect) + recipe.text()}})
    del scenario["switch"]["ecn"]
    marking = prepare(scenario).fabric.ports["leaf1:h1"].qos.marking_of(3)
    assert (marking.min_bytes, marking.max_bytes) == pytest.approx((60_000, 600_000), abs=1024)
    assert marking.probability == 0.3
