"""InfiniBand in a scenario. Where OpenSM has a setting, the key has its name and form."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from testbed.core import faults
from testbed.core.limits import BUFFER_BYTES
from testbed.extensions.infiniband.model import DATA_LANES, SERVICE_LEVELS
from testbed.extensions.infiniband.opensm import Pairs, pairs_reader, write_pairs
from testbed.scenario.faults import PortFault
from testbed.scenario.fields import AutoPeriod, Fraction, NotBoolean, Section, Size, whole
from testbed.scenario.hooks import SchemaHooks
from testbed.scenario.traffic.synthetic import Roce

Byte = Annotated[int, whole(0, 255), NotBoolean]
Word = Annotated[int, whole(0, 65535), NotBoolean]


def _levels(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int) else value


_AS_TEXT = PlainSerializer(write_pairs), WithJsonSchema({"type": "string"})
_read_table = pairs_reader(("lane", "weight"), (DATA_LANES - 1, 255), 64)
Arbitration = Annotated[Pairs, BeforeValidator(_read_table), *_AS_TEXT]
LaneMap = Annotated[
    tuple[Annotated[int, whole(0, DATA_LANES - 1), NotBoolean], ...],
    Field(min_length=1, max_length=SERVICE_LEVELS),
    BeforeValidator(_levels),
    WithJsonSchema({"type": ["string", "array", "integer"]}),
]


class Credit(Section):
    buffer: Annotated[Size, whole(1, BUFFER_BYTES)] = 128 * 1024
    """For each virtual lane of each input port, in whole blocks of 64 bytes."""
    interval: AutoPeriod = "auto"
    """Between credit updates. `auto` is the time of 16 KiB on the link: 4.096 us at QDR."""


class VirtualLanes(Section):
    """OpenSM's qos_ options, for what a port sends."""

    sl2vl: LaneMap = (*range(DATA_LANES), 7)
    """The lane of each service level, from 0. Those left out take lane 0."""
    vlarb_high: Arbitration = ()
    """LANE:WEIGHT pairs, with weights in blocks of 64 bytes."""
    vlarb_low: Arbitration = tuple((lane, 64) for lane in range(DATA_LANES))
    high_limit: Byte = 0
    """The high table's turn, in 4 KiB. 0 is one packet, and 255 has no end."""


class Fecn(Section):
    """OpenSM's cc_sw_cong_setting_ options."""

    threshold: Annotated[int, whole(0, 15), NotBoolean] = 15
    """Marking starts when (16 - threshold) / 16 of a buffer waits for a lane. 0 is off."""
    victim_mask: Literal["hosts", "none", "all"] = "hosts"
    """The ports that mark even when they lack credits."""
    packet_size: Byte = 8
    """Smaller packets stay unmarked. In blocks of 64 bytes."""
    marking_rate: Word = 0
    """The mean number of eligible packets between two marks."""


class InfinibandKeys(Section):
    credit: Credit = Credit()
    virtual_lanes: VirtualLanes = VirtualLanes()
    fecn: Fecn | None = None
    """Left out: its defaults if a NIC has a congestion control, and otherwise no marking."""


class Ib(Roce):
    """Synthetic InfiniBand reliable connections."""

    usual_dscp: ClassVar[int] = 0

    kind: Literal["ib"]  # type: ignore[assignment]
    dscp: Annotated[int, whole(0, 15), NotBoolean] | None = Field(0, alias="sl")
    """The service level."""

    @model_validator(mode="before")
    @classmethod
    def _leaves_priorities_to_the_file(cls, given: Any) -> Any:
        if isinstance(given, dict) and "dscp" in given:
            raise ValueError("InfiniBand has no 'dscp': give the service level, as in 'sl: 1'")
        return {"sl": None} | given if isinstance(given, dict) and given.get("file") else given


class CreditLoss(PortFault):
    """An InfiniBand port loses a share of the credit updates that it sends, and nothing else."""

    kind: Literal["credit_loss"]
    rate: Fraction

    def at_port(self, port: str) -> faults.Fault:
        return faults.CreditLoss(port, self.start, self.stop, self.rate)


HOOKS = SchemaHooks(InfinibandKeys, link_layer="credit", traffic=[Ib], faults=[CreditLoss])
