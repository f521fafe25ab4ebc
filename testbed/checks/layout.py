"""Describes the ports to be checked, and the hops that packets make between them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from testbed.core.qos import Pool, PortQos
from testbed.core.wire import CABLE_METRES_PER_SECOND
from testbed.dialects.config import OTHER_PORTS, Config
from testbed.dialects.host.marking import Marking
from testbed.dialects.host.settings import HostSettings
from testbed.fabric.chips.chip import Chip, full_frames
from testbed.fabric.graph import PortConfig
from testbed.fabric.headroom import required_headroom

ANY_HOST = "any host"  # the role of ports that should be alike, whichever device has them


@dataclass(frozen=True, eq=False)
class Device:
    name: str
    is_host: bool
    pools: Mapping[str, Pool] = field(default_factory=dict)
    shared_bytes: int | None = None  # None: not known
    host: HostSettings = HostSettings()  # noqa: RUF009
    config: Config | None = None
    chip: Chip | None = None
    slices: int = 1  # The sizes here are those of one.
    slice_of: Mapping[str, int] = field(default_factory=dict)  # by port, where a scenario tells
    headroom_pool: int | None = None


@dataclass(frozen=True, eq=False)
class End:
    """One end of a link."""

    name: str
    device: Device
    settings: PortQos
    config: PortConfig | None
    role: str = ""  # a device's ports of one role should be alike
    marking: Marking | None = None  # of a NIC that is checked as text

    @property
    def label(self) -> str:
        """Returns its name in the config."""
        return self.config.label if self.config else OTHER_PORTS


@dataclass(frozen=True)
class Cable:
    rate_bps: int
    delay_ps: int
    response_ps: int
    frame: int
    cell: int = 1
    assumed: str = ""  # what was not stated, in words
    exact: bool = False  # the peer takes all of its response time
    is_stated: bool = False  # by --cable; a switch's own length is only the most that it allows for
    chip: Chip | None = None  # of the switch at its receiving end

    @property
    def metres(self) -> int:
        return round(self.delay_ps * CABLE_METRES_PER_SECOND / 10**12)

    @property
    def arriving(self) -> int:
        """Returns the most that can arrive after a pause. On a chip, that is in full frames."""
        rule = full_frames if self.chip else required_headroom
        return rule(self.rate_bps, self.delay_ps, self.response_ps, self.frame, self.cell)

    @property
    def headroom(self) -> int:
        """Returns the headroom that the receiving port needs."""
        rule = self.chip.required_headroom if self.chip else required_headroom
        return rule(self.rate_bps, self.delay_ps, self.response_ps, self.frame, self.cell)


@dataclass(frozen=True)
class Hop:
    """An end is None where no text describes it."""

    out: End | None
    into: End | None
    dscp: int
    sent_on: int  # the priority at `out`
    tagged: bool
    cable: Cable | None = None
    certain: bool = True  # False: no traffic takes it, or the link may not exist
    mtu: int | None = None  # the largest on which two hosts that use it agree, if paths tell

    @property
    def arrives_on(self) -> int:
        pcp = self.sent_on if self.tagged else None
        return self.into.settings.classify(self.dscp, pcp) if self.into else self.sent_on

    @property
    def is_back_to_back(self) -> bool:
        return bool(self.out and self.into and self.out.device.is_host and self.into.device.is_host)

    @property
    def is_uplink(self) -> bool:
        """Tells whether it leads from a host to its switch, which the host is to follow."""
        return bool(self.out and self.out.device.is_host) and not self.is_back_to_back


@dataclass
class LinkHops:
    """All that crosses one link of a cabling plan."""

    ends: list[End]
    data: list[Hop] = field(default_factory=list)
    cnps: list[Hop] = field(default_factory=list)


@dataclass
class Layout:
    ends: list[End] = field(default_factory=list)
    data: list[Hop] = field(default_factory=list)
    cnps: list[Hop] = field(default_factory=list)
    fan_in: dict[str, int] = field(default_factory=dict)  # by port, the most others that feed it
    lossy_by_design: bool = False
    overridden: frozenset[str] = frozenset()  # the keys that a scenario's overrides give
    alike: list[list[LinkHops]] = field(default_factory=list)  # a cabling plan's links, by kind

    def of_links(self, links: Iterable[LinkHops]) -> "Layout":
        part = replace(self, data=[], cnps=[], alike=[])
        for link in links:
            part.data += link.data
            part.cnps += link.cnps
        return part

    @cached_property
    def sample(self) -> "Layout":
        """Returns the layout with the hops of only one link of each kind."""
        return self.of_links(kind[0] for kind in self.alike) if self.alike else self

    def leaving_switches(self) -> Iterator[tuple[End, int]]:
        """Yields each switch port that sends RoCE, with the priority."""
        for hop in self.data:
            if hop.out and not hop.out.device.is_host:
                yield hop.out, hop.sent_on

    @cached_property
    def marks(self) -> bool:
        """Tells whether any switch marks RoCE, so that there can be CNPs."""
        sent = ((hop.out.settings, hop.sent_on) for hop in self.data if hop.out)
        return any(port.ecn[port.classes[priority]] for port, priority in sent)
