"""The `topology` section."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from testbed.model import limits
from testbed.model.units import MICROSECOND
from testbed.model.wire import SMALLEST_MTU
from testbed.scenario.fields import (
    Bytes,
    Delay,
    Length,
    LinkRate,
    Name,
    NotBoolean,
    Section,
    whole,
)

_LARGEST_MTU = 9216


def is_host(node: str) -> bool:
    return re.fullmatch(r"h[0-9]+", node) is not None


def _usable_mtu(mtu: int) -> int:
    if not SMALLEST_MTU <= mtu <= _LARGEST_MTU:
        raise ValueError(f"give an MTU from {SMALLEST_MTU} to {_LARGEST_MTU}")
    return mtu


class Link(Section):
    rate: LinkRate = 100 * 10**9
    delay: Delay = MICROSECOND
    """One way. Give this or `length`."""
    length: Length | None = None
    """Of the cable, at 5.05 ns a metre."""
    mtu: Annotated[Bytes, AfterValidator(_usable_mtu)] = 4200
    """The largest IP packet."""

    @model_validator(mode="after")
    def _delay_or_length(self) -> Self:
        if self.length is not None and "delay" in self.model_fields_set:
            raise ValueError("give 'delay' or 'length', not both")
        return self

    @model_serializer(mode="wrap")
    def _dump(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unused = "length" if self.length is None else "delay"
        return {key: value for key, value in handler(self).items() if key != unused}


class LinkChange(Link):
    """What differs from `topology.link`."""

    _dump = Section.dump_only_what_was_given()


def _even(k: int) -> int:
    if k % 2:
        raise ValueError(f"{k} is odd, and half of a switch's ports go up: give {k + 1}")
    return k


class FatTree(Section):
    k: Annotated[int, whole(2, 1024), NotBoolean, AfterValidator(_even)]
    """The ports of each switch. There are k^3 / 4 hosts."""


class LeafSpine(Section):
    spines: Annotated[int, whole(0, limits.SWITCHES), NotBoolean]
    leaves: Annotated[int, whole(1, limits.SWITCHES), NotBoolean]
    hosts_per_leaf: Annotated[int, whole(1, 1024), NotBoolean]


def _two_ends(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) not in (2, 3):
        raise ValueError("write a link as [h1, s1] or [s1, s2, {rate: 40Gbit}]")
    return [*value, {}][:3]


Cable = Annotated[
    tuple[Name, Name, LinkChange],
    BeforeValidator(_two_ends),
    WithJsonSchema(
        {
            "type": "array",
            "prefixItems": [{"type": "string"}, {"type": "string"}, {"type": "object"}],
            "minItems": 2,
            "maxItems": 3,
        }
    ),
]


class Mininet(Section):
    topo: str
    """As for `mn --topo`: a name and its arguments, such as tree,depth=2,fanout=4."""
    custom: str | None = None
    """As for `mn --custom`: a Python file, from the scenario's folder. `run` runs it."""
    ignore: tuple[str, ...] = ()
    """Options of its nodes and links to leave out, where they would be refused."""


def _topo_alone(value: object) -> object:
    return {"topo": value} if isinstance(value, str) else value


class FromMininet(Section):
    topo: str
    custom: str | None = None
    left_out: tuple[str, ...] = ()
    """Options of its nodes and links."""
    renamed: dict[str, str] = {}  # noqa: RUF012
    """By Mininet's name, each node that has another here."""


class Topology(Section):
    leaf_spine: LeafSpine | None = None
    """`spines: 0, leaves: 1` is a single switch."""
    fat_tree: FatTree | None = None
    links: tuple[Cable, ...] | None = None
    """Pairs of nodes. Names of the form hN are hosts."""
    mininet: Annotated[
        Mininet | None, BeforeValidator(_topo_alone, json_schema_input_type=Mininet | str | None)
    ] = None
    """A Mininet `Topo`. Saved results hold its `links` instead."""
    from_mininet: FromMininet | None = None
    """In saved results, where `links` came from. It changes nothing."""
    link: Link = Link()
    """Every link's settings."""
    uplink: LinkChange | None = None
    """What differs between switches."""
    routes: dict[str, dict[str, str]] = {}  # noqa: RUF012
    """By switch and destination host, the next hop. It overrides the shortest paths."""

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        shapes = self.leaf_spine, self.fat_tree, self.links, self.mininet
        if sum(shape is not None for shape in shapes) != 1:
            raise ValueError("give exactly one of 'leaf_spine', 'fat_tree', 'links' and 'mininet'")
        return self
