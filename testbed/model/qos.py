"""The QoS settings of a port and of a NIC, with every default resolved."""

from dataclasses import dataclass
from typing import Literal

from testbed.model.pause import PRIORITIES

FlowControl = Literal["none", "pause", "pfc"]
Trust = Literal["dscp", "pcp"]


@dataclass(frozen=True)
class Thresholds:
    """When a switch port pauses its peer, in bytes that came in there and have not left."""

    xoff: int
    xon: int
    headroom: int
    headroom_required: int
    quanta: int


@dataclass(frozen=True)
class Marking:
    min_bytes: int
    max_bytes: int
    probability: float
    priorities: frozenset[int]


@dataclass(frozen=True)
class PortQos:
    trust: Trust
    dscp_priorities: tuple[int, ...]
    flow_control: FlowControl
    pfc_priorities: frozenset[int]
    pause_response_ps: int
    strict: frozenset[int]
    weights: tuple[int, ...]
    thresholds: Thresholds | None = None
    marking: Marking | None = None

    @property
    def lossless(self) -> frozenset[int]:
        if self.flow_control == "pause":
            return frozenset(PRIORITIES)
        return self.pfc_priorities if self.flow_control == "pfc" else frozenset()

    def classify(self, dscp: int, pcp: int | None) -> int:
        """The priority of an arriving packet. Untagged ones get 0 where PCP is trusted."""
        return self.dscp_priorities[dscp] if self.trust == "dscp" else pcp or 0


@dataclass(frozen=True)
class DcqcnSettings:
    g: float
    alpha_period_ps: int
    cnp_interval_ps: int
    decrease_period_ps: int
    increase_period_ps: int
    increase_bytes: int
    fast_recovery_steps: int
    additive_bps: int
    hyper_bps: int
    min_rate_bps: int
    clamp_target: bool


@dataclass(frozen=True)
class NicSettings:
    congestion_control: DcqcnSettings | None
    cnp_dscp: int
    ack_every: int
    retries: int
    timeout_ps: int | None  # None: worked out from the fabric and the traffic
