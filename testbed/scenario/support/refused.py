"""The settings that a backend refuses."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from testbed.core.cc_settings import HpccSettings
from testbed.core.limits import (
    HYBRID_HOSTS,
    KERNEL_LINKS,
    KERNEL_NODES,
    LIVE_FLOWS,
    SIM_PROGRAM_NICS,
)
from testbed.core.measurement import Backend
from testbed.scenario.devices import Switch
from testbed.scenario.document import KeyPath
from testbed.scenario.faults import Mark
from testbed.scenario.hooks import link_layers
from testbed.scenario.support.usage import (
    KERNEL,
    LIVE,
    Usage,
    controlled_by,
    resequenced,
    where_flow,
)


@dataclass(frozen=True)
class Refusal:
    """What some backends refuse, and others honour."""

    setting: str
    why: str
    found_at: Callable[[Usage], KeyPath | None]
    backends: tuple[Backend, ...] = KERNEL


def where_changed(key: str) -> Callable[[Usage], KeyPath | None]:
    """Finds a dotted key of `switch` that is not at its default, there or in an override."""

    def find(usage: Usage) -> KeyPath | None:
        value_in, scenario = attrgetter(key), usage.scenario
        overrides = ((("overrides", name), own) for name, own in scenario.overrides.items())
        for path, section in ((("switch",), scenario.switch), *overrides):
            if value_in(section) != value_in(_USUAL_SWITCH):
                return (*path, *key.split("."))
        return None

    return find


def _forces_marks(usage: Usage) -> KeyPath | None:
    faults = enumerate(usage.scenario.faults)
    return next((("faults", index, "kind") for index, f in faults if f.kind == "mark"), None)


def _marks_a_program(usage: Usage) -> KeyPath | None:
    programs = {flow.group for flow in usage.examples if not flow.synthetic}
    marks = ((n, fault) for n, fault in enumerate(usage.scenario.faults) if isinstance(fault, Mark))
    return next((("faults", n, "group") for n, fault in marks if fault.group in programs), None)


def _too_large(usage: Usage) -> KeyPath | None:
    too_large = len(usage.nics) + usage.switches > KERNEL_NODES or usage.links > KERNEL_LINKS
    return ("topology",) if too_large else None


def _nics_with_programs(usage: Usage) -> list[str]:
    hosts = {host for flow in usage.flows if flow.uses_rxe for host in flow.hosts_used}
    return [name for name in usage.nics if name.partition(":")[0] in hosts]


def _programs_recover_otherwise(usage: Usage) -> KeyPath | None:
    nics = (usage.nics[name] for name in _nics_with_programs(usage))
    is_other = any(nic.selective or nic.reorder_window for nic in nics)
    return where_flow(lambda flow, _: flow.uses_rxe)(usage) if is_other else None


def _remaps_pcp_at_nics(usage: Usage) -> KeyPath | None:
    nic = usage.scenario.nic
    given = (key for key in ("pcp_map", "default_priority") if getattr(nic, key))
    return next((("nic", key) for key in given), None) if nic.trust == "pcp" else None


_USUAL_SWITCH = Switch()
_OWN_QUEUES = "tc gives each PCP and priority its own queue: use sim or hybrid"
_NO_SHARED_BUFFER = "tc has no shared buffer: use sim or hybrid"

REFUSED = (
    Refusal(
        "training jobs: traces, triggers, and collectives with compute or on GPU servers",
        "their compute and their scale-up network run in virtual time: use sim",
        lambda u: ("traffic", u.jobs[0]) if u.jobs else None,
        LIVE,
    ),
    Refusal(
        f"switch.flow_control: {' or '.join(link_layers())}",
        "Linux and the lab's programs speak only Ethernet: use sim",
        lambda u: (
            ("switch", "flow_control") if u.scenario.switch.flow_control in link_layers() else None
        ),
        LIVE,
    ),
    *(
        Refusal(f"switch.{key}", _NO_SHARED_BUFFER, where_changed(key))
        for key in ("cell", "pools", "groups", "queues", "pfc.alpha", "pfc.reserved", "pfc.pool")
    ),
    *(
        Refusal(f"switch.{key}", _NO_SHARED_BUFFER, where_changed(key))
        for key in ("chip", "slices", "slice", "headroom_pool")
    ),
    Refusal(
        "switch.latency",
        "Linux forwards at once: add it to the links' delay, or use sim or hybrid",
        where_changed("latency"),
    ),
    Refusal(
        "switch.shape",
        "a port's one shaper stands for its link: lower the link's rate, or use sim or hybrid",
        where_changed("shape"),
    ),
    *(
        Refusal(f"switch.{key}", _OWN_QUEUES, where_changed(key))
        for key in ("classes", "pcp_map", "default_priority")
    ),
    Refusal(
        "nic.pcp_map and nic.default_priority under trust: pcp", _OWN_QUEUES, _remaps_pcp_at_nics
    ),
    Refusal(
        "switch.load_balancing other than ecmp",
        "Linux hashes each connection to one path: use sim or hybrid",
        where_changed("load_balancing"),
    ),
    Refusal("switch.trimming", "tc cannot trim: use sim or hybrid", where_changed("trimming")),
    Refusal(
        "nic.recovery: out_of_order for rxe",
        "nothing stands between the wire and rxe: use hybrid, whose NIC model restores the order",
        resequenced,
    ),
    Refusal(
        "switch.watchdog",
        "the pause agent has no watchdog: use sim or hybrid",
        where_changed("watchdog"),
    ),
    Refusal("faults: mark", "tc marks only by a queue's depth: use sim or hybrid", _forces_marks),
    Refusal(
        "faults: mark, with a real program's group",
        "the model does not know whose a real frame is: leave 'group' out, and choose the port",
        _marks_a_program,
        ("hybrid",),
    ),
    Refusal(
        "nic.congestion_control: hpcc",
        "Linux adds no telemetry, which hpcc needs: use sim or hybrid",
        controlled_by(HpccSettings),
    ),
    Refusal(
        "nic.congestion_control for rxe",
        "rxe has no congestion control: use hybrid, whose modelled NIC adds it, or set "
        "nic.congestion_control to none for these hosts",
        where_flow(lambda flow, nic: flow.uses_rxe and nic.congestion_control),
    ),
    Refusal(
        "nic.recovery: selective for rxe",
        "rxe has only go-back-N: use 'kind: roce', or give these hosts 'recovery: go_back_n'",
        where_flow(lambda flow, nic: flow.uses_rxe and nic.selective),
        LIVE,
    ),
    Refusal(
        "iperf3 and ping traffic, and exec without rdma",
        "only RDMA crosses its fabric from a real program: use hybrid or kernel",
        where_flow(lambda flow, _: not flow.synthetic and not flow.uses_rxe),
        ("sim",),
    ),
    Refusal(
        "traffic.*.raw_sockets",
        "frames of a program's own making do not reach its fabric: use hybrid or kernel",
        where_flow(lambda flow, _: flow.program and flow.program.raw_sockets),
        ("sim",),
    ),
    Refusal(
        "traffic.*.root",
        "its programs never have root: use hybrid or kernel",
        where_flow(lambda flow, _: flow.program and flow.program.root),
        ("sim",),
    ),
    Refusal(
        "nic.recovery other than go_back_n, for real programs",
        "their device has only go-back-N: use 'kind: roce', or hybrid for out_of_order",
        _programs_recover_otherwise,
        ("sim",),
    ),
    Refusal(
        "traffic",
        f"it is beyond the limit of {SIM_PROGRAM_NICS:,} NICs on hosts with real programs",
        lambda u: ("traffic",) if len(_nics_with_programs(u)) > SIM_PROGRAM_NICS else None,
        ("sim",),
    ),
    Refusal(
        "topology",
        f"it is beyond the limit of {KERNEL_NODES:,} nodes and {KERNEL_LINKS:,} links: use sim",
        _too_large,
    ),
    Refusal(
        "topology",
        f"it is beyond the limit of {HYBRID_HOSTS:,} hosts or NICs: use sim",
        lambda u: ("topology",) if len(u.nics) > HYBRID_HOSTS else None,
        ("hybrid",),
    ),
    Refusal(
        "traffic",
        f"it is beyond the limit of {LIVE_FLOWS:,} flows: use sim",
        lambda u: ("traffic",) if len(u.flows) > LIVE_FLOWS else None,
        LIVE,
    ),
)
