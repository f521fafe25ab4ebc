"""What the kernel backend does with each setting that it does not simply honour.

The run's list of approximations and the table in docs/support.md both come from here.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from testbed.scenario.document import Document, KeyPath
from testbed.scenario.schema import Scenario


@dataclass(frozen=True)
class Approximated:
    setting: str
    how: str
    applies: Callable[[Scenario], bool]


@dataclass(frozen=True)
class Refused:
    setting: str
    instead: str
    values: tuple[str, ...] = ()  # none: whatever the value


def _anywhere(scenario: Scenario, key: str) -> list[Any]:
    changes = (o for o in scenario.overrides.values() if key in o.model_fields_set)
    return [getattr(section, key) for section in (scenario.switch, *changes)]


def _has(*kinds: str) -> Callable[[Scenario], bool]:
    return lambda scenario: any(entry.kind in kinds for entry in scenario.traffic.values())


APPROXIMATED = (
    Approximated(
        "switch.buffer",
        "tc has no shared buffer, so each egress queue may hold all of it. "
        "A switch whose queues together held more is reported as an error.",
        lambda _: True,
    ),
    Approximated(
        "switch.pfc.headroom",
        "Nothing is dropped at ingress. The peak is measured, "
        "and one that hardware would have dropped is reported as an error.",
        lambda s: any(mode != "none" for mode in _anywhere(s, "flow_control")),
    ),
    Approximated(
        "switch.ecn",
        "Linux RED marks on enqueue, by a two-packet average of the depth, and spaces its marks "
        "evenly. On a lossy priority it drops a packet that it cannot mark.",
        lambda s: any(_anywhere(s, "ecn")),
    ),
    Approximated(
        "seed",
        "It sets synthetic traffic's ports and sequence numbers. The kernel draws RED's marks and, "
        "before Linux 6.11, the ECMP hash key, so paths differ from boot to boot.",
        lambda _: True,
    ),
    Approximated(
        "rxe traffic",
        "nic.timeout is rounded up to 4.096 us times a power of two on the wall clock. rxe keeps "
        "its own window, ACK spacing and retry count, and finishes what it has posted after stop.",
        _has("rxe"),
    ),
    Approximated(
        "iperf3 traffic",
        "TCP's minimum RTO is nic.timeout, but at least 200 ms and at most 30 s on the wall clock. "
        "Its other timers, such as the delayed ACK's, are not scaled.",
        _has("iperf3"),
    ),
    Approximated(
        "ping traffic",
        "gap is rounded to whole milliseconds on the wall clock, and round trips have 3 digits. "
        "Requests go on until count replies have come, and the extra ones are left out.",
        _has("ping"),
    ),
    Approximated(
        "traffic.*.start",
        "A real program starts a little late, and iperf3 first holds its own handshake. "
        "start_us gives the time that was measured.",
        _has("rxe", "iperf3", "ping", "exec"),
    ),
    Approximated(
        "exec traffic",
        "Timers inside your programs, their QP timeouts and rdma_cm's are not scaled, "
        "and their CPU time counts for less than it would on hardware.",
        _has("exec"),
    ),
)

_COLLECTIVES = ("ring_allreduce", "tree_allreduce", "all_gather", "reduce_scatter")
_CONTROLS = ("nscc", "rccc", "ibcc", "rrcc")

REFUSED = (
    Refused("switch.flow_control", "use pfc, pause or none", ("credit",)),
    Refused("switch.load_balancing", "use ecmp", ("flowlet", "spray", "adaptive")),
    Refused("switch.fabric", "use ethernet", ("scheduled",)),
    Refused("switch.config", "give the settings as scenario keys"),
    *(Refused(f"switch.{key}", "remove it") for key in ("trimming", "credit")),
    Refused("switch.switchml", "remove it"),
    Refused("nic.config", "give the settings as scenario keys"),
    Refused("nic.recovery", "use go_back_n or selective", ("out_of_order",)),
    Refused("nic.congestion_control", "use dcqcn, timely, hpcc or a class of your own", _CONTROLS),
    Refused("traffic.*.kind", "use roce", ("uet", "ib", "switchml")),
    Refused("traffic.*.pattern", "use all_to_all, or from and to", _COLLECTIVES),
    *(Refused(f"traffic.*.{key}", "remove it") for key in ("order", "payload")),
)


def approximations(scenario: Scenario) -> list[str]:
    return [f"{row.setting}: {row.how}" for row in APPROXIMATED if row.applies(scenario)]


def refuse_unsupported(document: Document) -> None:
    for path, value in _settings(document.data, ()):
        if path[0] == "overrides":
            names = [".".join((section, *map(str, path[2:]))) for section in ("switch", "nic")]
        else:
            names = [".".join(map(str, path))]
        for row in REFUSED:
            if not any(_is_setting(name, row.setting) for name in names):
                continue
            if not row.values:
                raise document.error(path, f"not supported in this release: {row.instead}")
            if isinstance(value, str) and any(fnmatchcase(value, v) for v in row.values):
                message = f"'{value}' is not supported in this release: {row.instead}"
                raise document.error(path, message)


def _is_setting(name: str, setting: str) -> bool:
    name = name.replace("congestion_control.name", "congestion_control")
    return name.count(".") == setting.count(".") and fnmatchcase(name, setting)


def _settings(data: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in data.items() if isinstance(data, dict) else ():
        yield (*path, key), value
        yield from _settings(value, (*path, key))


def as_markdown() -> str:
    lines = ["| Approximated | How |", "|---|---|"]
    lines += (f"| `{row.setting}` | {row.how} |" for row in APPROXIMATED)
    lines += ["", "| Refused | Values | Instead |", "|---|---|---|"]
    for row in REFUSED:
        values = ", ".join(f"`{value}`" for value in row.values) or "any"
        lines.append(f"| `{row.setting}` | {values} | {row.instead} |")
    return "\n".join(lines) + "\n"
