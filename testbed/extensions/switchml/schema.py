"""The `switch.switchml` section, and the traffic entry of a job."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from testbed.core.limits import BUFFER_BYTES
from testbed.core.units import SECOND, parse_size
from testbed.extensions.switchml.model import (
    ELEMENT,
    LOCAL_PORTS,
    POOL_SLOTS,
    PORTS_IN_A_PIPE,
    Element,
)
from testbed.scenario.fields import Delay, LinkRate, NotBoolean, Period, Section, Size, whole
from testbed.scenario.hooks import SchemaHooks
from testbed.scenario.traffic.common import Command, ToSwitch

_LAST_PORT = 4 * PORTS_IN_A_PIPE - 1
_AS_SHIPPED = {f"harvest{n}": p for n, p in enumerate((452, 324, 448, 196, 192, 64, 68), 1)}

Spans = list[int | str]


def numbers_in(spans: Sequence[object]) -> Iterator[int]:
    for span in spans:
        ends = re.fullmatch(r"([0-9]{1,3})(?: ?- ?([0-9]{1,3}))?", str(span))
        if not ends or not int(ends[1]) <= int(ends[2] or ends[1]) <= _LAST_PORT:
            raise ValueError(f"'{span}' is not a port from 0 to {_LAST_PORT}, or a range of them")
        yield from range(int(ends[1]), int(ends[2] or ends[1]) + 1)


def _word_or_ports(words: tuple[str, ...], value: object) -> object:
    if value in words:
        return value
    if not isinstance(value, list | tuple):
        raise ValueError(f"give {', '.join(words)} or a list of ports, as in [64, 68, 128-188]")
    list(numbers_in(value))
    return list(value)


def _schema(*words: str) -> WithJsonSchema:
    ports = {"type": "array", "items": {"type": ["integer", "string"]}}
    return WithJsonSchema({"anyOf": [{"enum": list(words)}, ports]})


def _exists(port: int) -> int:
    if port % PORTS_IN_A_PIPE >= LOCAL_PORTS:
        rule = f"a port is {PORTS_IN_A_PIPE} times its pipe, plus 0 to {LOCAL_PORTS - 1}"
        raise ValueError(f"there is no port {port}: {rule}")
    return port


def _not_too_slow(rate_bps: int) -> int:
    if rate_bps < 10**6:  # A full queue's time must fit the engine's clock.
        raise ValueError("is too slow: give at least 1Mbit")
    return rate_bps


def _named_map(value: Any) -> Any:
    if isinstance(value, str) and value != "shipped":
        raise ValueError("give 'shipped', or ports by pass, as in {harvest3: 448}")
    return _AS_SHIPPED if value == "shipped" else value


ChipPort = Annotated[int, whole(0, _LAST_PORT), NotBoolean, AfterValidator(_exists)]
LoopRate = Annotated[LinkRate, AfterValidator(_not_too_slow)]
Parser = Annotated[
    str | Spans,
    PlainValidator(partial(_word_or_ports, ("stock", "open"))),
    _schema("stock", "open"),
]
Loopback = Annotated[
    str | Spans, PlainValidator(partial(_word_or_ports, ("auto",))), _schema("auto")
]


class Passes(Section):
    """The port that each pass enters by. Left out, a harvest uses the pipe that consumed."""

    consume1: ChipPort = 128
    """For the first worker. Each further one takes the next front-panel port."""
    consume2: ChipPort = 256
    consume3: ChipPort = 384
    harvest1: ChipPort | None = None
    harvest2: ChipPort | None = None
    harvest3: ChipPort | None = None
    harvest4: ChipPort | None = None
    harvest5: ChipPort | None = None
    harvest6: ChipPort | None = None
    harvest7: ChipPort | None = None


class Recirculation(Section):
    rate: LoopRate = 100 * 10**9
    rates: dict[ChipPort, LoopRate] = {}  # noqa: RUF012
    """Exceptions, by port."""
    queue: Annotated[Size, whole(1, BUFFER_BYTES)] = 1_000_000
    """What may wait at each port."""
    delay: Delay = 0
    """For each recirculation, besides its time on the port."""


class Switchml(Section):
    pipes: Literal[2, 4] = 4
    parser: Parser = "stock"
    """The ports whose arrivals are parsed as recirculated. `stock`: 64, 68 and pipes 1 to 3.
    `open`: only the ports that loop back."""
    ports: dict[str, ChipPort] = {}  # noqa: RUF012
    """By host. A worker that is left out gets a free port of pipe 0."""
    loopback: Loopback = "auto"
    """Besides port 68 of each pipe. `auto`: what 1024 B payloads need, if a job has them."""
    passes: Annotated[
        Passes,
        BeforeValidator(_named_map, json_schema_input_type=Passes | Literal["shipped"]),
    ] = Passes()
    """`shipped` is the map of SwitchML's own controller."""
    recirculation: Recirculation = Recirculation()


class SwitchmlKeys(Section):
    switchml: Switchml | None = None
    """The pipes and ports of a switch that aggregates."""


class AllReduce(ToSwitch):
    """A SwitchML job, whose workers are `from`."""

    kind: Literal["switchml"]
    size: Size | None = None
    """Each worker's tensor."""
    payload: Annotated[Literal[256, 1024], BeforeValidator(parse_size)] = 256
    slots: Annotated[int, whole(1, POOL_SLOTS), NotBoolean] = 256
    """The job's share of the pool, and so the packets that a worker keeps outstanding."""
    element: Element = "int32"
    command: Command | None = None
    """Your own worker, run on each host. {switch}, {rank}, {workers}, {size}, {payload} and {slots}
    are filled in, and what `exec` has."""
    timeout: Period = 600 * SECOND
    """On the wall clock, for `command`."""

    @model_validator(mode="after")
    def _is_a_job(self) -> Self:
        if self.to or self.pattern:
            raise ValueError(
                "the workers in 'from' send to their switch: remove 'to' and 'pattern'"
            )
        self._check_hosts(needs_to=False)
        used = set(re.findall(r"{(\w+)}", " ".join(self.command or ())))
        if not self.size and (not self.command or "size" in used):
            raise ValueError("'size' is missing: give that of each worker's tensor")
        if self.size and self.size % ELEMENT:
            raise ValueError(f"an element has {ELEMENT} bytes: make 'size' a multiple of that")
        if not self.command:
            if self.timeout != type(self).model_fields["timeout"].default:
                raise ValueError("'timeout' ends a 'command': the workers resend after nic.timeout")
        elif (self.size and "size" not in used) or self.element != "int32":
            raise ValueError("'command' makes the tensor: pass it {size}, and remove 'element'")
        elif used & {"peer", "device", "gid_index"}:
            raise ValueError("a worker has no {peer} and no RDMA device: send to {switch}")
        return self


HOOKS = SchemaHooks(SwitchmlKeys, switch_wide=["switchml"], traffic=[AllReduce])
