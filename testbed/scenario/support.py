"""What each backend does with the settings that it does not simply honour.

A run's approximations, its refusals and the tables in docs/support.md all come from here.
"""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from testbed.model.control import DcqcnSettings, HpccSettings, TimelySettings, UserSettings
from testbed.model.errors import SettingError
from testbed.model.flows import Flow
from testbed.model.measurement import Backend
from testbed.model.qos import NicSettings
from testbed.scenario.document import KeyPath
from testbed.scenario.schema import Scenario

_KERNEL: tuple[Backend, ...] = ("kernel",)
_LIVE: tuple[Backend, ...] = ("kernel", "hybrid")
_MODELLED: tuple[Backend, ...] = ("sim", "hybrid")
_CONTROL_NAMES = {
    "DCQCN": DcqcnSettings,
    "TIMELY": TimelySettings,
    "HPCC": HpccSettings,
    "control of your own": UserSettings,
}
# A lab has 4,096 addresses, and on `kernel` every node costs a namespace.
_LAB_HOSTS, _LAB_NODES, _LAB_LINKS, _LAB_FLOWS = 4094, 1024, 4096, 10_000


@dataclass(frozen=True)
class Usage:
    """A scenario, with what only its fabric and flows can tell."""

    scenario: Scenario
    flows: Sequence[Flow]
    nics: Mapping[str, NicSettings]  # by host
    switches: int
    links: int


@dataclass(frozen=True)
class Approximated:
    setting: str
    how: str
    applies: Callable[[Usage], bool]
    backends: tuple[Backend, ...] = _KERNEL


@dataclass(frozen=True)
class Beyond:
    """What some backends refuse, and others honour."""

    setting: str
    why: str
    found_at: Callable[[Usage], KeyPath | None]
    backends: tuple[Backend, ...] = _KERNEL


def _anywhere(usage: Usage, key: str) -> list[Any]:
    changes = (o for o in usage.scenario.overrides.values() if key in o.model_fields_set)
    return [getattr(section, key) for section in (usage.scenario.switch, *changes)]


def _has(*kinds: str) -> Callable[[Usage], bool]:
    def has(usage: Usage) -> bool:
        stated = (entry.kind for entry in usage.scenario.traffic.values())
        return any(kind in kinds for kind in stated) or any(f.kind in kinds for f in usage.flows)

    return has


def _given(*keys: str) -> Callable[[Usage], KeyPath | None]:
    """Finds a key of `switch` that has a value, there or in an override."""

    def find(usage: Usage) -> KeyPath | None:
        places: dict[KeyPath, Any] = {("switch",): usage.scenario.switch}
        places |= {("overrides", name): own for name, own in usage.scenario.overrides.items()}
        for path, section in places.items():
            value = functools.reduce(getattr, keys, section)
            if value or isinstance(value, float):
                return (*path, *keys)
        return None

    return find


def _other_than(key: str, usual: str) -> Callable[[Usage], KeyPath | None]:
    def find(usage: Usage) -> KeyPath | None:
        places: dict[KeyPath, Any] = {("switch",): usage.scenario.switch}
        places |= {("overrides", name): own for name, own in usage.scenario.overrides.items()}
        return next(((*at, key) for at, own in places.items() if getattr(own, key) != usual), None)

    return find


def _resequenced(usage: Usage) -> KeyPath | None:
    for flow in usage.flows:
        if flow.uses_rxe and any(usage.nics[host].reorder_window for host in flow.hosts):
            return ("traffic", flow.group, "kind")
    return None


def _sent(test: Callable[[Flow, NicSettings], object]) -> Callable[[Usage], KeyPath | None]:
    """Finds the traffic entry of a flow that meets the test, with its sender's NIC."""

    def find(usage: Usage) -> KeyPath | None:
        found = next((flow for flow in usage.flows if test(flow, usage.nics[flow.src])), None)
        return ("traffic", found.group, "kind") if found else None

    return find


def _controlled_by(*kinds: type) -> Callable[[Usage], KeyPath | None]:
    return _sent(lambda f, nic: f.kind == "roce" and isinstance(nic.congestion_control, kinds))


def _governs_rxe(kind: type) -> Callable[[Usage], bool]:
    return lambda usage: any(
        flow.uses_rxe and isinstance(usage.nics[host].congestion_control, kind)
        for flow in usage.flows
        for host in flow.hosts
    )


def _shares_a_host(usage: Usage) -> bool:
    """Whether a synthetic flow's sender also takes part in another flow."""
    parts = Counter(host for flow in usage.flows for host in flow.hosts)
    return any(flow.kind == "roce" and parts[flow.src] > 1 for flow in usage.flows)


def _aggregates(usage: Usage) -> KeyPath | None:
    entries = usage.scenario.traffic.items()
    return next((("traffic", name, "kind") for name, e in entries if e.kind == "switchml"), None)


def _too_large(usage: Usage) -> KeyPath | None:
    too_large = len(usage.nics) + usage.switches > _LAB_NODES or usage.links > _LAB_LINKS
    return ("topology",) if too_large else None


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
        lambda u: any(mode != "none" for mode in _anywhere(u, "flow_control")),
    ),
    Approximated(
        "switch.ecn",
        "Linux RED marks on enqueue, by a two-packet average of the depth, and spaces its marks "
        "evenly. On a lossy priority it drops a packet that it cannot mark.",
        lambda u: any(_anywhere(u, "ecn")),
    ),
    Approximated(
        "seed",
        "It sets synthetic traffic's ports and sequence numbers. The kernel draws RED's marks, "
        "what a loss fault drops and, before Linux 6.11, the ECMP hash key, so paths differ from "
        "boot to boot.",
        lambda _: True,
    ),
    Approximated(
        "roce traffic",
        "Linux is given up to five frames ahead of the wire. An ACK or a short flow waits behind "
        "them, where a NIC would send it next.",
        _shares_a_host,
    ),
    Approximated(
        "faults: slow_receiver",
        "Priorities take turns in the NIC, each with its own limit even under global pause. After "
        "stop it finishes one frame at the slow rate, and catches up at twice the link's.",
        lambda u: any(fault.kind == "slow_receiver" for fault in u.scenario.faults),
    ),
    Approximated(
        "rxe traffic",
        "nic.timeout is rounded up to 4.096 us times a power of two on the wall clock. rxe keeps "
        "its own window, ACK spacing and retry count, and finishes what it has posted after stop.",
        _has("rxe"),
        _LIVE,
    ),
    Approximated(
        "iperf3 traffic",
        "TCP's minimum RTO is nic.timeout, but at least 200 ms and at most 30 s on the wall clock. "
        "Its other timers, such as the delayed ACK's, are not scaled.",
        _has("iperf3"),
        _LIVE,
    ),
    Approximated(
        "ping traffic",
        "gap is rounded to whole milliseconds on the wall clock, and round trips have 3 digits. "
        "Requests go on until count replies have come, and the extra ones are left out.",
        _has("ping"),
        _LIVE,
    ),
    Approximated(
        "traffic.*.start",
        "A real program starts a little late, and iperf3 first holds its own handshake. "
        "start_us gives the time that was measured.",
        _has("rxe", "iperf3", "ping", "exec"),
        _LIVE,
    ),
    Approximated(
        "exec traffic",
        "Timers inside your programs, their QP timeouts and rdma_cm's are not scaled, "
        "and their CPU time counts for less than it would on hardware.",
        _has("exec"),
        _LIVE,
    ),
    Approximated(
        "nic.congestion_control",
        "A round trip starts when Linux is given the packet, up to five frames before the wire.",
        lambda u: _controlled_by(TimelySettings, UserSettings)(u) is not None,
    ),
    *(
        Approximated(
            "nic.congestion_control",
            f"This is modelled {name} over real rxe. The NIC model paces each reliable connection, "
            "makes and ends the CNPs, and asks for the ACKs that it needs. nic.timeout: auto "
            "allows for the lowest rate, so a lost last packet costs a long wait.",
            _governs_rxe(kind),
            ("hybrid",),
        )
        for name, kind in _CONTROL_NAMES.items()
    ),
    Approximated(
        "nic.ect",
        "Programs of your own choose their ECN bits, and RoCE that they leave unmarked gets ECT.",
        lambda u: _has("exec")(u) and not all(nic.ect for nic in u.nics.values()),
        _LIVE,
    ),
    Approximated(
        "switchml traffic",
        "A pipe passes any number of packets a second, and a broken-out port has its link's whole "
        "rate. Recirculation queues lie outside switch.buffer. A synthetic worker is one thread "
        "that takes no time, and of the NIC's transport settings uses only nic.timeout.",
        _has("switchml"),
        _MODELLED,
    ),
    Approximated(
        "uet traffic",
        "NSCC, RCCC, the choice of entropy and the trimming follow the UEC's htsim, and not the "
        "specification. It runs nscc unless its NIC says rccc, and nic.recovery does not apply. "
        "ACKs, credits and trimmed packets take the receiver's nic.cnp_dscp.",
        _has("uet"),
        _MODELLED,
    ),
    Approximated(
        "switch.fabric",
        "Credit requests and grants take a cell's time to cross, but no bandwidth, and are never "
        "lost. Credits, not memory, bound the queues of cells and at egress. A lost cell costs its "
        "frame, with no reassembly timeout. A flow's path is one of those that its cells took.",
        lambda u: "scheduled" in _anywhere(u, "fabric"),
        _MODELLED,
    ),
    Approximated(
        "nic.recovery",
        "For rxe, the NIC model holds packets until they are in the order in which they were sent, "
        "where hardware would place them at once.",
        lambda u: _resequenced(u) is not None,
        ("hybrid",),
    ),
    Approximated(
        "switch.flow_control: credit",
        "Switches store and forward, where InfiniBand's cut through, so each adds a packet's time. "
        "They never discard a packet for its age. A credit update that has no news is not sent.",
        _has("ib"),
        ("sim",),
    ),
    Approximated(
        "time_scale",
        "It has no effect in virtual time.",
        lambda u: u.scenario.time_scale != "auto",
        ("sim",),
    ),
)

_NO_SHARED_BUFFER = "tc has no shared buffer: use sim or hybrid"
_NO_PIPES = "Linux has no pipes or registers to aggregate in: use sim or hybrid"

BEYOND = (
    Beyond(
        "switch.flow_control: credit",
        "Linux and the lab's programs speak only Ethernet: use sim",
        lambda u: ("switch", "flow_control") if _has("ib")(u) else None,
        _LIVE,
    ),
    *(
        Beyond(f"switch.{key}", _NO_SHARED_BUFFER, _given(*key.split(".")))
        for key in ("cell", "pools", "groups", "queues", "pfc.alpha", "pfc.reserved", "pfc.pool")
    ),
    *(
        Beyond(
            f"switch.{key}",
            "tc gives each PCP and priority its own queue: use sim or hybrid",
            _given(key),
        )
        for key in ("classes", "pcp_map", "default_priority")
    ),
    Beyond(
        "switch.load_balancing other than ecmp",
        "Linux hashes each connection to one path: use sim or hybrid",
        _other_than("load_balancing", "ecmp"),
    ),
    Beyond(
        "switch.fabric: scheduled",
        "tc has no cells or credits: use sim or hybrid",
        _other_than("fabric", "ethernet"),
    ),
    Beyond("switch.trimming", "tc cannot trim: use sim or hybrid", _given("trimming")),
    Beyond(
        "uet traffic",
        "its NICs send and read only RoCE: use sim or hybrid",
        _sent(lambda flow, _: flow.kind == "uet"),
    ),
    Beyond(
        "nic.recovery: out_of_order for rxe",
        "nothing stands between the wire and rxe: use hybrid, whose NIC model restores the order",
        _resequenced,
    ),
    Beyond(
        "switch.watchdog", "the pause agent has no watchdog: use sim or hybrid", _given("watchdog")
    ),
    Beyond("switchml traffic", _NO_PIPES, _aggregates),
    Beyond("switch.switchml", _NO_PIPES, _given("switchml")),
    Beyond(
        "nic.congestion_control: hpcc",
        "Linux adds no telemetry, which hpcc needs: use sim or hybrid",
        _controlled_by(HpccSettings),
    ),
    Beyond(
        "nic.congestion_control for rxe",
        "rxe has no congestion control: use hybrid, whose modelled NIC adds it, or set "
        "nic.congestion_control to none for these hosts",
        _sent(lambda flow, nic: flow.uses_rxe and nic.congestion_control),
    ),
    Beyond(
        "nic.recovery: selective for rxe",
        "rxe has only go-back-N: use 'kind: roce', or give these hosts 'recovery: go_back_n'",
        _sent(lambda flow, nic: flow.uses_rxe and nic.selective),
        _LIVE,
    ),
    Beyond(
        "rxe, iperf3, ping and exec traffic",
        "real programs cannot run in virtual time: use hybrid or kernel, or 'kind: roce'",
        _sent(lambda flow, _: not flow.synthetic),
        ("sim",),
    ),
    Beyond(
        "topology",
        f"it is beyond the limit of {_LAB_NODES:,} nodes and {_LAB_LINKS:,} links: use sim",
        _too_large,
    ),
    Beyond(
        "topology",
        f"it is beyond the limit of {_LAB_HOSTS:,} hosts: use sim",
        lambda u: ("topology",) if len(u.nics) > _LAB_HOSTS else None,
        ("hybrid",),
    ),
    Beyond(
        "traffic",
        f"it is beyond the limit of {_LAB_FLOWS:,} flows: use sim",
        lambda u: ("traffic",) if len(u.flows) > _LAB_FLOWS else None,
        _LIVE,
    ),
)


def approximations(backend: Backend, usage: Usage) -> list[str]:
    rows = (row for row in APPROXIMATED if backend in row.backends)
    return [f"{row.setting}: {row.how}" for row in rows if row.applies(usage)]


def refuse_on(backend: Backend, usage: Usage) -> None:
    for row in BEYOND:
        if backend in row.backends and (path := row.found_at(usage)):
            raise SettingError(path, f"the {backend} backend refuses this, since {row.why}")


def as_markdown() -> str:
    lines = ["| Approximated | On | How |", "|---|---|---|"]
    lines += (f"| `{r.setting}` | {', '.join(r.backends)} | {r.how} |" for r in APPROXIMATED)
    lines += ["", "| Refused | On | Since |", "|---|---|---|"]
    lines += (f"| `{r.setting}` | {', '.join(r.backends)} | {r.why} |" for r in BEYOND)
    return "\n".join(lines) + "\n"
