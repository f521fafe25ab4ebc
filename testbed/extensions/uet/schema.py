"""A traffic entry of `kind: uet`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import model_validator

from testbed.extensions.uet.model import MOST_ENTROPIES
from testbed.scenario.fields import Dscp, NotBoolean, whole
from testbed.scenario.hooks import SchemaHooks
from testbed.scenario.traffic.synthetic import Roce

_UET_DSCP = 10


class Uet(Roce):
    """Synthetic Ultra Ethernet Transport. Each of `qps` is a delivery context."""

    usual_dscp: ClassVar[int] = _UET_DSCP

    kind: Literal["uet"]  # type: ignore[assignment]
    dscp: Dscp | None = _UET_DSCP
    verb: Literal["write", "send"] = "write"
    delivery: Literal["unordered", "ordered"] = "unordered"
    """`ordered` keeps to one path, and goes back after a loss."""
    entropy: Literal["reps", "oblivious"] = "reps"
    """`reps` uses again the values that met no congestion. `oblivious` takes them in turn."""
    entropies: Annotated[int, whole(1, MOST_ENTROPIES), NotBoolean] = 256
    """How many values, and so paths, a connection chooses from: a power of two."""

    @model_validator(mode="after")
    def _has_whole_bits(self) -> Self:
        if self.entropies.bit_count() != 1:
            raise ValueError("'entropies' is a power of two, such as 64 or 256")
        return self


HOOKS = SchemaHooks(traffic=[Uet])
