"""The profiles that `nic.model` names: how long each NIC takes, and what it limits.

Sources:

- Lumina: Yu et al., SIGCOMM 2023, figures 7 to 9 and section 6.3. Its times were taken at a switch,
  so a fitted delay is the paper's, less the 0.3 us (0.4 at 40G) of the way to the host and back.
- perftest: `ib_write_bw -a` on an mlx5 NIC at 100G, in NVIDIA/cloud-native-docs at 52dcb7b8.
- NVIDIA: "DCQCN CC Parameters", in the DOCA SDK's documentation.
"""

from dataclasses import dataclass, replace
from typing import Literal

from testbed.core.units import MICROSECOND, SECOND

ModelName = Literal["ideal", "connectx4lx", "connectx5", "connectx6dx", "e810"]
CnpScope = Literal["queue pair", "address", "port"]


@dataclass(frozen=True)
class NicModel:
    """Describes a NIC. A value that is neither `fitted` nor `assumed` is as a source states it."""

    name: ModelName
    title: str
    post_ps: int = 0  # the host's part in a transfer: posting it, and hearing of its completion
    ack_ps: int = 0  # from a request's arrival to its ACK, or to a READ's first response
    nak_ps: int = 0  # from the packet after a gap to the NAK
    repair_ps: int = 0  # from the NAK to the packet that it asks for
    read_nak_ps: int = 0  # from a gap in a READ's responses to the new request
    read_repair_ps: int = 0  # from that request to its first response
    message_rate: int | None = None  # the most that one queue pair posts in a second
    cnp_delay_ps: int = 0  # from a marked packet to its CNP
    cnp_scope: CnpScope = "queue pair"  # what the least time between CNPs applies to
    cnp_interval_ps: int | None = None  # that time, if it is not the congestion control's
    timeouts_ps: tuple[int, ...] = ()  # in a row, under `nic.timeout: auto`; the last repeats
    extra_retries: int = 0  # timeouts that do not count against the usual seven
    starts_with_dcqcn: bool = False
    sources: tuple[str, ...] = ()
    fitted: frozenset[str] = frozenset()
    assumed: frozenset[str] = frozenset()

    @property
    def doorbell_ps(self) -> int:
        """The part of `post_ps` before a program's first packet: half a round trip's delays."""
        return min((self.post_ps + self.ack_ps) // 2, self.post_ps)

    @property
    def completion_ps(self) -> int:
        """The rest of `post_ps`, from the last ACK until a program sees its completion."""
        return self.post_ps - self.doorbell_ps

    @property
    def message_interval_ps(self) -> int:
        return SECOND // self.message_rate if self.message_rate else 0


def _us(microseconds: float) -> int:
    return round(microseconds * MICROSECOND)


IDEAL = NicModel("ideal", "Takes no time")

_REPAIRS = frozenset({"nak_ps", "repair_ps", "read_nak_ps", "read_repair_ps"})
# Lumina's transfers take 4 us besides the wire. It does not say how that divides, so an ACK and a
# CNP are taken to be as quick as a NAK.
_CONNECTX6DX = NicModel(
    "connectx6dx",
    "ConnectX-6 Dx",
    post_ps=_us(2.8),
    ack_ps=_us(1.2),
    nak_ps=_us(1.2),
    repair_ps=_us(3.9),
    read_nak_ps=_us(1.7),
    read_repair_ps=_us(3.2),
    message_rate=7_100_000,
    cnp_delay_ps=_us(1.2),
    cnp_scope="port",
    timeouts_ps=tuple(_us(1000 * ms) for ms in (5.6, 4.1, 8.4, 16.7, 25.1, 67.1, 134.2)),
    # Lumina saw 8 to 13 tries. These five timeouts are shorter than the 67 ms that it asked for.
    extra_retries=5,
    starts_with_dcqcn=True,
    sources=("Lumina", "perftest", "NVIDIA"),
    fitted=_REPAIRS | {"post_ps", "message_rate"},
    assumed=frozenset({"ack_ps", "cnp_delay_ps", "extra_retries"}),
)
_CONNECTX5 = replace(
    _CONNECTX6DX,
    name="connectx5",
    title="ConnectX-5",
    post_ps=_us(3.1),
    ack_ps=_us(0.9),
    nak_ps=_us(0.9),
    repair_ps=_us(2.7),
    read_repair_ps=_us(1.8),
    cnp_delay_ps=_us(0.9),
    assumed=_CONNECTX6DX.assumed | {"timeouts_ps"},
)
_CONNECTX4LX = replace(
    _CONNECTX5,
    name="connectx4lx",
    title="ConnectX-4 Lx",
    post_ps=_us(2.9),
    ack_ps=_us(1.1),
    nak_ps=_us(1.1),
    repair_ps=_us(165),
    read_nak_ps=_us(150),
    read_repair_ps=_us(140),
    cnp_delay_ps=_us(1.1),
    cnp_scope="address",
    fitted=_REPAIRS,
    assumed=_CONNECTX5.assumed | {"post_ps", "message_rate"},
)
_E810 = NicModel(
    "e810",
    "Intel E810",
    post_ps=_CONNECTX6DX.post_ps,
    ack_ps=_CONNECTX6DX.ack_ps,
    nak_ps=_us(3.5),
    repair_ps=_us(15),
    read_nak_ps=_us(83_000),
    read_repair_ps=_us(32),
    message_rate=_CONNECTX6DX.message_rate,
    cnp_delay_ps=_CONNECTX6DX.cnp_delay_ps,
    cnp_interval_ps=_us(50),
    timeouts_ps=(_us(4.096 * 2**14),),  # what programs usually ask for
    sources=("Lumina",),
    fitted=_REPAIRS,
    assumed=frozenset(
        {"post_ps", "ack_ps", "message_rate", "cnp_delay_ps", "timeouts_ps", "starts_with_dcqcn"}
    ),
)

NIC_MODELS: dict[ModelName, NicModel] = {
    model.name: model for model in (IDEAL, _CONNECTX4LX, _CONNECTX5, _CONNECTX6DX, _E810)
}
