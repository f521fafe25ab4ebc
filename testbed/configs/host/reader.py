"""Reads a host's commands, and what they print of its state. Nothing is run."""

import re

from testbed.configs import values
from testbed.configs.host.commands import COMMANDS, dcb_parameters
from testbed.configs.host.state import DEFAULT, Host
from testbed.configs.remarks import Remarks
from testbed.configs.settings import OTHER_PORTS, Config, PortSettings
from testbed.configs.shell import ALTERNATIVE, Shell
from testbed.configs.text import Line

_OWN = re.compile(
    r"\b(mlnx_qos|cma_roce_tos) -|\bethtool (-[aA]|--pause|--show-pause) |tcp_ecn ?="
    r"|\bdcb (-\S+ )*(pfc|app|ets|buffer) (set|add|replace|show) |NCCL_IB_TC=|UCX_IB_TRAFFIC_CLASS="
    r"|(echo|printf) .*(traffic_class|/roce_[nr]p/|default_roce_tos|cc_params|tcp_ecn|qos/trust)"
)
_OUTPUT = re.compile(r"Pause parameters for |Priority trust state:|prio-pfc \d:")
# Where several say it, the later of these counts.
_TOS_SOURCES = ("cma", "program", "forced")
_VLAN_ASSUMED = (
    "PCP is trusted, but the text shows no VLAN. RoCE is taken to be on one, with PCP = DSCP / 8. "
    "Without one it leaves on priority 0."
)
_DCBX_ASSUMED = (
    "DCBX is left out: the NIC is taken to learn PFC from its switch, which needs LLDP on both."
)


def claims(line: Line) -> bool:
    if _OUTPUT.match(line.text):
        return True
    return bool(_OWN.search(line.text)) and not line.only_mentions


def read(lines: list[Line], remarks: Remarks) -> Config:
    host, shell = Host(remarks, lines[0].where), Shell()
    for line in lines:
        host.where = line.where
        try:
            if _read_output(host, line.text) or _read_commands(host, shell, line):
                remarks.read.add(line.where)
        except ValueError as error:
            if not line.only_mentions:
                remarks.not_understood(line.where, line.text, str(error))
    _choose_tos(host)
    set_up = {n: port for n, port in host.ports.items() if port.origins.keys() - {"mtu"}}
    willing = host.settings.willing
    ports = {name: _settled(port, willing) for name, port in (set_up or host.ports).items()}
    untagged = frozenset(n for n, port in ports.items() if port.trust == "pcp") - host.tagging
    for name in sorted(untagged):
        if ports[name].has_pfc:
            remarks.note(ports[name].origins["trust"], _VLAN_ASSUMED, "warning")
    if willing:
        remarks.not_modelled(host.settings.origins["willing"], _DCBX_ASSUMED, may_drop=True)
    devices = [device for how, device in host.tos if how != "program" and device]
    rdma = {(OTHER_PORTS, "rdma"): devices[0]} if devices else {}
    ports = ports or {OTHER_PORTS: DEFAULT}
    return Config("host", ports, host=host.settings, profiles=rdma, vlan_assumed=untagged)


def _read_commands(host: Host, shell: Shell, line: Line) -> bool:
    read = False
    for command in shell.commands(line):
        name, *words = command.words
        if name.startswith("net.ipv4.tcp_ecn="):
            name, words = "sysctl", command.words
        if command.alternative:
            if _OWN.search(line.text):
                host.remarks.note(line.where, ALTERNATIVE, "warning")
        elif name in COMMANDS and COMMANDS[name](host, words):
            read = True
            if command.conditional:
                host.remarks.note(line.where, "This is under a condition, which is taken as met.")
    return read


def _read_output(host: Host, text: str) -> bool:
    """Of ethtool -a, mlnx_qos and dcb."""
    if match := re.fullmatch(r"Pause parameters for (\S+):", text):
        host.choose(match[1])
    elif match := re.fullmatch(r"([RT])X(?: negotiated)? ?: ?(on|off)", text):
        host.set(**{"pause_obeyed" if match[1] == "R" else "pause_sent": match[2] == "on"})
        host.shown_pausing.add(host.device)
    elif match := re.fullmatch(r"Priority trust state: (dscp|pcp)", text):
        if match[1] == "dscp" or host.port.trust != "pcp":
            host.set(trust="dscp" if match[1] == "dscp" else DEFAULT.trust)
    elif match := re.fullmatch(r"enabled((?: [01]){8})", text):
        host.shown_pausing.discard(host.device)
        host.set_pfc({n: state == "1" for n, state in enumerate(match[1].split())})
    elif match := re.fullmatch(r"prio:([0-7]) dscp:([\d,]+)", text):
        host.set_items("dscp_map", dict.fromkeys(values.numbers(match[2], 63), int(match[1])))
    elif re.match(r"(prio-pfc|dscp-prio|prio-tc|tc-tsa|tc-bw) \w+:", text):
        dcb_parameters(host, text.split())
    else:
        return False
    return True


def _choose_tos(host: Host) -> None:
    ranked = sorted(host.tos.items(), key=lambda item: _TOS_SOURCES.index(item[0][0]))
    if not ranked:
        return
    tos, where = ranked[-1][1]
    host.settings = host.settings.changed(where, tos=tos)
    for _, (other, elsewhere) in ranked:
        if other >> 2 != tos >> 2:
            message = f"ToS {other} differs from the {tos} of line {where.line}, which is used."
            host.remarks.note(elsewhere, message, "warning")


def _settled(port: PortSettings, willing: bool) -> PortSettings:
    """Turning PFC on turns off the global pause that the NIC started with."""
    unsaid = [name for name in ("pause_sent", "pause_obeyed") if name not in port.origins]
    return port.changed(**dict.fromkeys(unsaid, False)) if port.has_pfc or willing else port
