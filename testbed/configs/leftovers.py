"""The lines that no reader took: which are unrelated, and which must be reported."""

import re

from testbed.configs.remarks import Remarks
from testbed.configs.settings import Config
from testbed.configs.text import Line
from testbed.model.errors import BadInput, Location

_KNOWN = "Onyx or MLNX-OS, Cumulus NVUE, SONiC's config_db.json and Linux host commands are read"
_ABOUT_QOS = re.compile(
    r"(?<![\w$])(qos|pfc|pfcwd|ecn|wred|dscp|dcbx?|xoff|xon|lossless|no-drop|trust|ecnconfig"
    r"|(priority-)?flow-?control|traffic[-_ ](class|pool)|switch-priority|(in|e)gress-buffer"
    r"|random-detect|shared alpha|class-of-service|congestion-control|link.pause|memory percent"
    r"|m..imum-(absolute|relative)|[ie]pool\d|priority_source|mlnx_qos|cma_roce_tos|mmuconfig)\b"
    r"|(?<!\S)roce(?!\S)|_service_pool|_ecn_red",
    re.I,
)
# These only look, hold free text, or set up something that carries no RoCE.
_INERT = re.compile(
    r"(sudo )?(no )?((nv |net )?sh(ow)?|cat|grep|ls|cd|mkdir|chmod|man|which|watch|less|vim?|nano"
    r"|banner|username|systemctl|modprobe|apt|yum|git|wget|curl|ib_\w+|ibv_\w+|ethtool -S|log\w*"
    r"|function|exit|return|cli|configuration|nv config|for|case|read|test|usage|die)\b"
    r"|.*\b(description|alias|name|hostname|lldp|telemetry|ptp|sflow|dhcp|snmp|syslog|ntp|crypto"
    r"|wjh|what-just-happened|monitor|control-plane|nve|vxlan)[ -]"
    r"|(echo|printf) [^>|]*(\|\|.*|>&2.*)?$|\w+ ?\(\)|(export |local )?\w+\+?="
    r"|(if|elif|while) [\[(!]|[\w|-]+\)?$",
    re.I,
)
_FILTER = re.compile(r"\b(access-list|acl|ip6?tables|nft|seq-number|permit|tc filter)\b")
_COMMAND = re.compile(
    r"(interface ethernet \d\S* (no )?(qos|dcb|flowc|traffic-|(in|e)gress-)|nv (un)?set qos \w"
    r"|mlnx_qos -|cma_roce_tos -|ethtool -A |dcb (pfc|app) |dcb priority-flow-control \w"
    r"|traffic pool \S+ (type|map|memory) |echo \S+ ?[>|].*(traffic_class|roce_[nr]p))",
    re.I,
)
_LOOSE_OPTION = re.compile(r"(--(pfc|trust|dscp2prio|prio_tc|tsa|tcbw|dcbx)[ =][a-z\d,]+ ?)+")
_SONIC_LINK = re.compile(r"(sudo )?config interface (mtu|speed|cable-length) ")
_FOREIGN = re.compile(
    r"class-map|policy-map|service-policy|priority-flow-control|set class-of-service|mls qos"
    r"|net add|system qos|tx-queue|qos (profile|queue-profile)|dcb-map|class-of-service \{"
)
_ONLY_ONYX = re.compile(r"gress-buffer|^traffic pool|^roce|dcb priority|trust L[23]| force$", re.I)


def is_about_qos(line: Line) -> bool:
    is_command = not line.is_prose or bool(re.match(r"(for \w+ in|if) .*;", line.text))
    last = re.split(r"; ?(?:do|then) ", line.text)[-1]
    return is_command and bool(_ABOUT_QOS.search(last)) and not _INERT.match(last)


def report(line: Line, remarks: Remarks) -> bool:
    """Whether there was anything to say of it."""
    if is_about_qos(line) and _FILTER.search(line.text):
        what = "Filters are left out, and this one may change a packet's class."
        remarks.not_modelled(line.where, what, may_drop=True)
    elif is_about_qos(line) and re.match(
        r"(sudo |bash |sh |source )*[\w./-]+\.(sh|py)\b", line.text
    ):
        remarks.not_modelled(line.where, "This script is not read: check it too.", may_drop=True)
    elif _SONIC_LINK.match(line.text):
        what = "SONiC's 'config' commands are not read: give config_db.json as saved after it."
        remarks.not_modelled(line.where, what, may_drop=True)
    elif is_about_qos(line):
        remarks.not_understood(line.where, line.text)
    elif _LOOSE_OPTION.fullmatch(line.text) and not line.shown:
        remarks.not_understood(line.where, line.text, "the line before it lacks a '\\'")
    elif line.is_prose and (command := _COMMAND.search(line.text)):
        what = "This reads as a sentence, so the command in it is not read."
        before = line.text[: command.start()]  # A diff's sign or a line's number is no sentence.
        remarks.not_modelled(line.where, what, may_drop=not any(map(str.isalpha, before)))
    else:
        return False
    return True


def refuse_other_dialects(
    configs: list[Config], lines: list[Line], skipped: list[Line], remarks: Remarks, source: str
) -> None:
    foreign = [line for line in skipped if _FOREIGN.match(line.text) and not line.is_prose]
    # Other vendors, too, write `interface ethernet 1/1`.
    lookalike = any(config.dialect == "onyx" for config in configs) and not any(
        _ONLY_ONYX.search(line.text) for line in lines if line.where in remarks.read
    )
    if configs and not (foreign and lookalike):
        return
    if not lines:
        raise BadInput(f"holds no configuration: {_KNOWN}", Location(source))
    first = next(iter([*foreign, *filter(is_about_qos, skipped), *lines]))
    raise BadInput(f"'{first.text[:80]}' is in no known dialect: {_KNOWN}", first.where)
