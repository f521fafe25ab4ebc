"""The settings that a backend approximates."""

import fnmatch
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from testbed.core.cc_settings import DcqcnSettings, HpccSettings, TimelySettings, UserSettings
from testbed.core.measurement import Backend
from testbed.scenario.support.usage import (
    BOTH_ENDS,
    KERNEL,
    LIVE,
    Usage,
    controlled_by,
    has_kind,
    resequenced,
    where_flow,
)

_NO_PROBES = (
    "From time_scale 100, only hosts with rxe send TCP's tail-loss probes, "
    "which come far too early."
)

_CONTROL_NAMES = {
    "DCQCN": DcqcnSettings,
    "TIMELY": TimelySettings,
    "HPCC": HpccSettings,
    "control of your own": UserSettings,
}


@dataclass(frozen=True)
class Approximated:
    setting: str
    how: str
    applies: Callable[[Usage], object]  # if it returns anything true
    backends: tuple[Backend, ...] = KERNEL


def values_of(usage: Usage, key: str) -> list[object]:
    changes = (o for o in usage.scenario.overrides.values() if key in o.model_fields_set)
    return [getattr(section, key) for section in (usage.scenario.switch, *changes)]


def _governs_rxe(kind: type) -> Callable[[Usage], object]:
    return where_flow(
        lambda flow, nic: flow.uses_rxe and isinstance(nic.congestion_control, kind), BOTH_ENDS
    )


def _leaves_out_default_dcqcn(usage: Usage) -> bool:
    nic, overrides = usage.scenario.nic, usage.scenario.overrides.items()
    hosts = [name.partition(":")[0] for name in usage.nics]
    has_text = nic.config or any(
        change.config and fnmatch.filter(hosts, pattern.partition(":")[0])
        for pattern, change in overrides
    )
    is_default = bool(has_text) and "congestion_control" not in nic.model_fields_set
    return is_default and any(flow.uses_rxe for flow in usage.examples)


def _delays_no_cnps(usage: Usage) -> bool:
    sections = (usage.scenario.nic, *usage.scenario.overrides.values())
    notifies = where_flow(
        lambda flow, nic: (
            (flow.kind in ("roce", "ib") or flow.uses_rxe) and nic.cnp_interval_ps is not None
        ),
        BOTH_ENDS,
    )
    return any(section.cnp_delay for section in sections) and not notifies(usage)


def _shares_a_host(usage: Usage) -> bool:
    """Whether a synthetic flow's sender also takes part in another flow."""
    parts = Counter(host for flow in usage.flows for host in flow.hosts)
    return any(flow.kind == "roce" and parts[flow.src] > 1 for flow in usage.flows)


def _differs_from_mininet(usage: Usage) -> bool:
    origin = usage.scenario.topology.from_mininet
    return bool(origin and (origin.renamed or origin.left_out))


APPROXIMATED = (
    Approximated(
        "topology.bonds",
        "A bond has one address, which switches route to its nearest live member. Linux hashes "
        "each direction of a real program's connection apart, even if the entry names a member.",
        lambda u: u.has_bonds,
    ),
    Approximated(
        "topology.bonds for real programs",
        "Each direction of a connection is hashed apart, even if the entry names a member, and "
        "its congestion control starts again when it fails over. Except for reliable RDMA, a "
        "member that is busy or paused holds that priority back for the whole bond.",
        lambda u: u.has_bonds and not all(flow.synthetic for flow in u.examples),
        ("hybrid",),
    ),
    Approximated(
        "topology.mininet",
        "Hosts are renamed hN, and addresses, OpenFlow options and those in `ignore` are left out. "
        "The saved scenario lists both under `topology.from_mininet`.",
        _differs_from_mininet,
        ("kernel", "hybrid", "sim"),
    ),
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
        lambda u: any(mode != "none" for mode in values_of(u, "flow_control")),
    ),
    Approximated(
        "switch.ecn",
        "Linux RED marks on enqueue, by a two-packet average of the depth, and spaces its marks "
        "evenly. On a lossy priority it drops a packet that it cannot mark.",
        lambda u: any(values_of(u, "ecn")),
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
        "nic.timeout is rounded up to 4.096 us times a power of two on the wall clock, and does "
        "not back off. rxe keeps its own window and ACK spacing, retries for ever where hardware "
        "gives up after seven times, and finishes what it has posted after stop.",
        has_kind("rxe"),
        LIVE,
    ),
    Approximated(
        "iperf3 traffic",
        "TCP's minimum RTO is nic.timeout, but at least 200 ms and at most 30 s on the wall clock. "
        f"Its other timers, such as the delayed ACK's, are not scaled. {_NO_PROBES}",
        has_kind("iperf3"),
        LIVE,
    ),
    Approximated(
        "ping traffic",
        "gap is rounded to whole milliseconds on the wall clock, and round trips have 3 digits. "
        "Requests go on until count replies have come, and the extra ones are left out.",
        has_kind("ping"),
        LIVE,
    ),
    Approximated(
        "traffic.*.start",
        "A real program starts a little late, and iperf3 first holds its own handshake. "
        "start_us gives the time that was measured.",
        has_kind("rxe", "iperf3", "ping", "exec"),
        LIVE,
    ),
    Approximated(
        "exec traffic",
        "Your programs' QP timeouts are scaled by the nearest power of two, and 7 retries become "
        "6. Their other timers and rdma_cm's are not scaled, and their CPU time counts for less "
        "than it would on hardware. " + _NO_PROBES,
        has_kind("exec", "mpi"),
        LIVE,
    ),
    Approximated(
        "nic.congestion_control",
        "A round trip starts when Linux is given the packet, up to five frames before the wire.",
        controlled_by(TimelySettings, UserSettings),
    ),
    *(
        Approximated(
            "nic.congestion_control",
            f"This is modelled {name} over real rxe. The NIC model paces each reliable connection, "
            "makes and ends the CNPs, and asks for the ACKs that it needs. rxe's timer runs "
            "while the model holds its packets, so at a very low rate it sends some again.",
            _governs_rxe(kind),
            ("hybrid",),
        )
        for name, kind in _CONTROL_NAMES.items()
    ),
    Approximated(
        "nic.config",
        "An mlx5 NIC starts with DCQCN on, but rxe has no congestion control, so the hosts run "
        "without it. hybrid adds it.",
        _leaves_out_default_dcqcn,
    ),
    Approximated(
        "nic.model and nic.message_rate",
        "A real program keeps its own latency, message rate and repairs. Of the model it takes the "
        "first timeout and, on hybrid, DCQCN and the limit and delay of CNPs.",
        where_flow(lambda flow, nic: not flow.synthetic and nic.model.message_rate, BOTH_ENDS),
        LIVE,
    ),
    Approximated(
        "nic.cnp_delay",
        "It has no effect, since no RoCE or InfiniBand receiver sends CNPs.",
        _delays_no_cnps,
        ("kernel", "hybrid", "sim"),
    ),
    Approximated(
        "nic.ect",
        "Programs of your own choose their ECN bits, and RoCE that they leave unmarked gets ECT.",
        lambda u: has_kind("exec")(u) and not all(nic.ect for nic in u.nics.values()),
        LIVE,
    ),
    Approximated(
        "nic.recovery",
        "For rxe, the NIC model holds packets until they are in the order in which they were sent, "
        "where hardware would place them at once.",
        resequenced,
        ("hybrid",),
    ),
    Approximated(
        "real programs",
        "Computation takes no time, and TCP between them takes none and does not cross the fabric. "
        "They set up before the clock starts, and `start` is when their first packet may leave.",
        lambda u: any(flow.uses_rxe for flow in u.examples),
        ("sim",),
    ),
    Approximated(
        "nic.timeout and nic.retries for real programs",
        "A queue pair has the timeout and retry count that its program gives it, and does not back "
        "off. perftest and {qp_timeout} get nic.timeout, rounded up to 4.096 us times 2^n.",
        lambda u: any(flow.uses_rxe for flow in u.examples),
        ("sim",),
    ),
    Approximated(
        "time_scale",
        "It has no effect in virtual time.",
        lambda u: u.scenario.time_scale != "auto",
        ("sim",),
    ),
)
