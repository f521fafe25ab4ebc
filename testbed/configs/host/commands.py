"""What each program does to a host. Each says whether it concerned QoS, or raises ValueError."""

import getopt
import itertools
import re
from collections.abc import Callable
from typing import Any

from testbed.configs import values
from testbed.configs.host.state import DEFAULT, Host
from testbed.configs.shell import WRITE

# mlx5's names, each with the scenario's key and unit.
DCQCN = {
    "min_time_between_cnps": ("cnp_interval", "us"),
    "dce_tcp_rtt": ("alpha_period", "us"),
    "dce_tcp_g": ("g", ""),
    "rate_reduce_monitor_period": ("decrease_period", "us"),
    "rpg_time_reset": ("increase_period", "us"),
    "rpg_byte_reset": ("increase_bytes", ""),
    "rpg_threshold": ("fast_recovery_steps", ""),
    "rpg_ai_rate": ("additive_rate", "Mbit"),
    "rpg_hai_rate": ("hyper_rate", "Mbit"),
    "rpg_min_rate": ("min_rate", "Mbit"),
    "clamp_tgt_rate": ("clamp_target", ""),
}
_SHORT = {"f": "pfc", "F": "specific_pfc", "P": "get_pfc", "p": "prio_tc", "s": "tsa"}
_SHORT |= {"t": "tcbw", "r": "ratelimit", "d": "dcbx", "i": "interface"}
_LONG = (*_SHORT.values(), "trust", "dscp2prio", "cable_len", "prio2buffer", "buffer_size")
_TSA = {"strict": True, "ets": False, "vendor": None, "cbs": None}
_NIC_BUFFERS = "The NIC's receive buffers are left out: a modelled NIC never runs short."


def _options(words: list[str], short: str, long: tuple[str, ...] = ()) -> list[tuple[str, str]]:
    try:
        options, rest = getopt.gnu_getopt(words, short, ["help", *(f"{n}=" for n in long)])
    except getopt.GetoptError as error:
        raise ValueError(error.msg) from None
    if rest:
        raise ValueError(f"'{rest[0]}' belongs to no option")
    return [(name.lstrip("-"), value) for name, value in options]


def _eight(text: str, read: Callable[[str], Any]) -> dict[int, Any]:
    items = text.split(",")
    if len(items) != 8:
        raise ValueError(f"'{text}' is not a list of 8")
    return {n: read(item) for n, item in enumerate(items) if item != "x"}


def _priority(text: str) -> int:
    return values.number(text, 7)


def _set_tsa(host: Host, kinds: dict[int, bool | None]) -> None:
    host.set_items("strict", {n: strict for n, strict in kinds.items() if strict is not None})


def _mlnx_qos(host: Host, words: list[str]) -> bool:
    short = "".join(f"{letter}:" for letter in _SHORT) + "ah"
    options = [(_SHORT.get(name, name), value) for name, value in _options(words, short, _LONG)]
    if "interface" not in dict(options):
        if len(options) > 1 or any(value for _, value in options):
            raise ValueError("-i names no interface")
        return False
    host.choose(dict(options)["interface"])
    for name, value in options:
        if name in ("pfc", "specific_pfc"):
            host.set_pfc(_eight(value, lambda text: bool(values.number(text, 1))))
        elif name == "trust":
            host.set(trust=values.choice(value, {"dscp": "dscp", "pcp": "pcp"}))
        elif name == "dscp2prio":
            _dscp2prio(host, value.split(","))
        elif name == "prio_tc":
            host.set_items("class_of", _eight(value, _priority))
        elif name == "tsa":
            _set_tsa(host, _eight(value, lambda text: values.choice(text, _TSA)))
        elif name == "tcbw":
            host.set_items("weights", _eight(value, lambda text: values.number(text, 100)))
        elif name == "cable_len":
            host.set(cable_m=values.number(value, 100_000))
        elif name == "dcbx":
            host.set_host(willing=values.choice(value, {"fw": True, "os": False, "get": False}))
        elif name == "ratelimit" and value.strip("0,"):
            host.unmodelled("The NIC's rate limits are left out: give the traffic a 'rate'.")
        elif name in ("prio2buffer", "buffer_size"):
            host.unmodelled(_NIC_BUFFERS)
    return True


def _dscp2prio(host: Host, words: list[str]) -> None:
    match words:
        case ["flush"]:
            host.set(trust=DEFAULT.trust, dscp_map=DEFAULT.dscp_map)
        case ["set" | "del" as verb, dscp, priority]:
            mapped = _priority(priority) if verb == "set" else 0
            host.set_items("dscp_map", {values.number(dscp, 63): mapped})
            if verb == "set":  # The driver trusts DSCP from the first mapping on.
                host.set(trust="dscp")
        case _:
            raise ValueError("--dscp2prio takes set,DSCP,PRIORITY")


def _cma_roce_tos(host: Host, words: list[str]) -> bool:
    options = dict(_options(words, "d:t:p:h"))
    if "t" in options:
        host.tos["cma", options.get("d", "")] = (values.number(options["t"], 255), host.where)
    return True


def _ethtool(host: Host, words: list[str]) -> bool:
    match words:
        case ["-A" | "--pause", device, *pairs] if pairs and len(pairs) % 2 == 0:
            host.choose(device)
            fields = {"rx": "pause_obeyed", "tx": "pause_sent", "autoneg": None}
            for name, state in zip(pairs[::2], pairs[1::2], strict=True):
                if field := values.choice(name, fields):
                    host.set(**{field: values.switch(state)})
        case ["-A" | "--pause", *_]:
            raise ValueError("-A takes a device, then 'rx on' and 'tx on'")
        case ["-a" | "--show-pause", device, *_]:
            host.choose(device)
        case _:
            return False
    return True


def _dcb(host: Host, words: list[str]) -> bool:
    match [word for word in words if not word.startswith("-")]:
        case [_, "show", "dev", device, *_]:
            host.choose(device)
        case ["buffer" | "maxrate", "set", *_]:
            host.unmodelled("The NIC's receive buffers and rate limits are left out.")
        case ["dcbx", "set", "dev", _, *modes]:
            host.set_host(willing="lld-managed" in modes)
        case ["app", "flush", "dev", device, *_]:
            host.choose(device)
            _dscp2prio(host, ["flush"])
        case [
            "pfc" | "ets" | "app",
            "set" | "add" | "replace" | "del" as verb,
            "dev",
            device,
            *rest,
        ]:
            host.choose(device)
            dcb_parameters(host, rest, verb)
        case ["priority-flow-control" | "application-priority", *_]:
            return False  # a switch's command
        case _:
            raise ValueError("it takes pfc, ets, app or buffer, a verb, and 'dev DEVICE'")
    return True


def dcb_parameters(host: Host, words: list[str], verb: str = "set") -> None:
    name = ""
    for word in words:
        key, colon, value = word.partition(":")
        if not colon:
            if name == "default-prio" and word.isdecimal():
                host.set(default_priority=_priority(word))
            elif name == "willing" and word in ("on", "off"):
                host.set_host(willing=word == "on")
            name = word if name not in ("delay", "macsec-bypass", "willing", "default-prio") else ""
            if name and not re.fullmatch(_DCB_PARAMETERS, name):
                raise ValueError(f"'{name}' is no parameter that is known")
        elif name == "dscp-prio":
            _dscp2prio(host, ["del" if verb == "del" else "set", _dscp(key), value])
        elif name in ("prio-pfc", "prio-tc", "tc-tsa", "tc-bw"):
            indexes = range(8) if key == "all" else [_priority(key)]
            if name == "prio-pfc":
                host.set_pfc(dict.fromkeys(indexes, values.switch(value)))
            elif name == "prio-tc":
                host.set_items("class_of", dict.fromkeys(indexes, _priority(value)))
            elif name == "tc-tsa":
                _set_tsa(host, dict.fromkeys(indexes, values.choice(value, _TSA)))
            else:
                host.set_items("weights", dict.fromkeys(indexes, values.number(value, 100)))
        else:
            host.unmodelled(f"'{name}' is left out.", may_drop=name.endswith("-prio"))


_DCB_PARAMETERS = (
    r"(reco-)?(prio-(pfc|tc)|tc-(tsa|bw))|pg-bw|[\w-]+-prio|delay|macsec-bypass|willing"
)


def _dscp(text: str) -> str:
    """dcb also takes the names in rt_dsfield."""
    if named := re.fullmatch(r"CS([0-7])|AF([1-4])([1-3])", text, re.I):
        return str(8 * int(named[1] or named[2]) + 2 * int(named[3] or 0))
    return "46" if text.upper() == "EF" else text


def _write(host: Host, words: list[str]) -> bool:
    file, value = words
    if match := re.search(r"(?:([^/]*)/tc/[^/]+/)?traffic_class$", file):
        if "_ip=" in value:
            host.unmodelled("A ToS for some addresses is taken to be for all.", may_drop=True)
        value = re.sub(r".*tclass=(-?\w+).*", r"\1", value)
        host.tos.pop(("forced", match[1]), None)
        if value != "-1":
            host.tos["forced", match[1]] = (values.number(value, 255), host.where)
    elif match := re.search(r"(?:([^/]*)/ports/[^/]+/)?default_roce_tos$", file):
        host.tos["cma", match[1]] = (values.number(value, 255), host.where)
    elif match := re.search(r"roce_([nr])p/enable/([^/]+)$", file):
        series = re.sub(r"[{\[](\d)(?:\.\.|-)(\d)[}\]]", r"\1-\2", match[2]).replace("*", "0-7")
        field = "sends_cnps" if match[1] == "n" else "obeys_cnps"
        priorities, on = values.numbers(series), values.switch(value)
        host.settings = host.settings.with_items(field, priorities, on, host.where)
    elif match := re.search(r"(?:roce_[nr]p/|cc_params/[nr]p_)(\w+)$", file):
        _dcqcn(host, match[1], values.number(value, 2**31))
    elif match := re.search(r"([^/]+)/(qos/trust|mtu)$", file):
        host.choose(match[1])
        if match[2] == "mtu":
            return _link(host, [match[1], "mtu", value])
        host.set(trust=values.choice(value, {"dscp": "dscp", "pcp": "pcp"}))
    elif file.endswith("/tcp_ecn"):
        host.set_host(tcp_ecn=values.number(value, 5))
    else:
        return file.endswith("default_roce_mode")
    return True


def _dcqcn(host: Host, name: str, value: int) -> None:
    if name == "cnp_dscp":
        host.set_host(cnp_dscp=values.number(str(value), 63))
    elif name in DCQCN:
        host.set_host(dcqcn=tuple(sorted((dict(host.settings.dcqcn) | {name: value}).items())))
    elif name in ("cnp_802p_prio", "cnp_prio"):
        host.unmodelled("A CNP's priority is taken from its DSCP.")
    else:
        host.unmodelled(f"DCQCN's {name} is left out.")


def _sysctl(host: Host, words: list[str]) -> bool:
    match = re.search(r"net[./]ipv4[./]tcp_ecn\b ?(?:= ?(\S*))?", " ".join(words))
    if match and match[1] is not None:
        host.set_host(tcp_ecn=values.number(match[1], 5))
    return bool(match)


def _link(host: Host, words: list[str]) -> bool:
    """ip and ifconfig."""
    text = " ".join(words)
    if vlan := re.match(
        r"l\w* add (?=.*\blink (\S+))(?:link \S+ )?(?:name )?(\S+).* type vlan", text
    ):
        host.vlans[vlan[2]] = vlan[1]
    named = re.match(r"(?:l\w* (?:set|add link) (?:dev )?(?!mtu))?(?:.*\bdev )?(\S+)", text)
    mtu = re.search(r"\bmtu (\S+)", text)
    if not named or words[0].startswith("r") or not (vlan or mtu or "egress" in text):
        return False
    host.choose(named[1].partition(".")[0] if named[1] not in host.vlans else named[1])
    if mtu and "$" not in mtu[1]:
        host.set(mtu=values.number(mtu[1], 65536, 68))
    if vlan or "egress" in text or "." in named[1]:
        _tags(host, [])
    return True


def _tags(host: Host, words: list[str]) -> bool:
    """tc_wrap.py and vconfig, and any other sign of a VLAN."""
    if words:
        options = dict(itertools.pairwise(words))
        device = options.get("-i", options.get("set_egress_map", options.get("add", host.device)))
        host.choose(device.partition(".")[0])
    host.tagging.add(host.device)
    if host.port.trust == "port":
        host.set(trust="pcp")
        host.unmodelled("On the VLAN, PCP is taken to be DSCP / 8, whatever its egress map says.")
    return True


def _variable(host: Host, words: list[str]) -> bool:
    if words[0] not in ("NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS") or not words[1].isdecimal():
        return False
    host.tos["program", words[0]] = (values.number(words[1], 255), host.where)
    return True


def _opaque(host: Host, words: list[str]) -> bool:
    if matters := re.search(r"(?i)pfc|qpts|dcbx|cnp|roce_cc|trust", " ".join(words)):
        host.unmodelled("Settings of the firmware or of lldpad are left out.", may_drop=True)
    return bool(matters) or "roce" in " ".join(words).lower()


COMMANDS: dict[str, Callable[[Host, list[str]], bool]] = {
    "mlnx_qos": _mlnx_qos,
    "cma_roce_tos": _cma_roce_tos,
    "cma_roce_mode": lambda host, words: True,
    "ethtool": _ethtool,
    "dcb": _dcb,
    "sysctl": _sysctl,
    "net.ipv4.tcp_ecn": lambda host, words: _sysctl(host, ["net.ipv4.tcp_ecn", *words]),
    "ip": _link,
    "ifconfig": _link,
    "vconfig": _tags,
    "tc_wrap.py": _tags,
    WRITE: _write,
    "=": _variable,
    **dict.fromkeys(("mlxconfig", "mstconfig", "mlxreg", "mstreg", "lldptool"), _opaque),
}
