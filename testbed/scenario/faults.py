"""The entries of the `faults` section, one class for each kind."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from testbed.core import faults
from testbed.core.units import MILLISECOND
from testbed.scenario.fields import (
    AutoSize,
    Count,
    Fraction,
    NotBoolean,
    Period,
    Priority,
    Rate,
    Section,
    Time,
    TimeOrNever,
    whole,
)


class _Fault(Section):
    at: str
    """A port such as leaf1:h1, or a host. A host's own fault applies to each of its NICs.

    `link_down` also takes a switch, or a plane of `rails`, as in plane2.
    """
    start: Time = 0
    stop: Period | None = None
    """Left out: it lasts."""

    @model_validator(mode="after")
    def _stops_after_it_starts(self) -> Self:
        if self.stop is not None and self.stop <= self.start:
            raise ValueError("'stop' must be later than 'start': both count from the run's start")
        return self


class PortFault(_Fault):
    """The base of an extension's faults."""

    kind: str

    def at_port(self, port: str) -> faults.Fault:
        raise NotImplementedError


class Loss(_Fault):
    """The port loses a share of what it sends, except pause frames."""

    kind: Literal["loss"]
    rate: Fraction


class Mark(_Fault):
    """The port marks packets with ECN, whatever the depth of its queue."""

    kind: Literal["mark"]
    every: Count = 1
    """Of this many ECN-capable packets, it marks the last."""
    group: str | None = None
    """The traffic entry whose packets count. Left out: all."""


class LinkDown(_Fault):
    """Both directions of the port's link drop everything."""

    kind: Literal["link_down"]
    reroute: TimeOrNever = MILLISECOND
    """How long routes take to leave the link, and to return to it."""


class SlowReceiver(_Fault):
    """The host takes frames in no faster than `rate`, and pauses or drops the rest."""

    kind: Literal["slow_receiver"]
    rate: Rate
    xoff: AutoSize = "auto"
    """What its NIC holds of one priority before it pauses. `auto` is as for a switch."""


class PauseStorm(_Fault):
    """The host pauses its switch port without a break."""

    kind: Literal["pause_storm"]
    priority: Priority | None = None
    """Left out: all that are lossless at the host."""


class PauseDelay(_Fault):
    """The host obeys pause frames late."""

    kind: Literal["pause_delay"]
    delay: Period
    """On top of `pause_response`."""


class SlowRank(_Fault):
    """The GPUs of a host, or the GPU of one NIC, compute more slowly for the jobs that use them."""

    kind: Literal["slow_rank"]
    factor: Annotated[float, whole(1, 1000), NotBoolean]
    """How many times as long the compute takes."""


KINDS = Loss, Mark, LinkDown, SlowReceiver, PauseStorm, PauseDelay, SlowRank
Fault = Loss | Mark | LinkDown | SlowReceiver | PauseStorm | PauseDelay | SlowRank | PortFault
