"""Who sends how much to whom, and when, for one traffic entry."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from testbed.core.errors import SettingError
from testbed.core.flows import Step
from testbed.core.units import SECOND, format_time
from testbed.fabric.graph import Fabric
from testbed.fabric.hosts import host_set
from testbed.scenario.document import KeyPath
from testbed.scenario.schema import Scenario
from testbed.scenario.traffic import Entry, Mpi, Roce, Stream, ToSwitch
from testbed.traffic.collectives import COLLECTIVES
from testbed.traffic.demands import Demand
from testbed.traffic.jobs.forms import form_of
from testbed.traffic.matrices import read_matrix
from testbed.traffic.sizes import Distribution, find_distribution


class Transfer(NamedTuple):
    src: str  # a host, or one of its NICs
    dst: str | None
    size: int | None
    start_ps: int
    dscp: int | None = None  # None: the entry's
    step: Step | None = None
    stop_ps: int | None = None  # None: the entry's


class Plan(NamedTuple):
    flows: float  # of arrivals, the expected number
    transfers: Iterable[Transfer]  # not yet made
    fewer: str = "use fewer hosts"


@dataclass(frozen=True)
class Pattern:
    scenario: Scenario
    rates: Mapping[str, int]  # of each host, with all its NICs
    fabric: Fabric | None  # None: the flows will only be counted
    folder: Path
    group: str

    def plan(self) -> Plan:
        entry = self.scenario.traffic[self.group]
        self.scenario.check_start(entry.start, self._at())
        if isinstance(entry, Stream) and entry.file:
            file = self.folder / entry.file
            count, demands = read_matrix(file, self._at("file"), entry.format, entry.time_unit)
            if not count:
                message = f"{entry.file} declares no flows: correct its count"
                raise SettingError(self._at("file"), message)
            return Plan(count, self._from_file(entry, demands), "shorten the file")
        sources = self._hosts(entry.sources or (), "from")
        if isinstance(entry, Mpi):
            return Plan(1, [Transfer(sources[0], None, None, entry.start)])
        if entry.takes_from_alone:
            self._check_peers(sources, entry)
        if entry.order == "random":
            random.Random(f"{self.scenario.seed} {self.group}").shuffle(sources)
        if isinstance(entry, Roce) and entry.has_steps:
            return self._collective(entry, sources)
        if isinstance(entry, Roce) and entry.pattern == "poisson":
            return self._poisson(entry, sources)
        if isinstance(entry, ToSwitch):
            size = None if entry.command else entry.size
            return Plan(len(sources), (Transfer(src, None, size, entry.start) for src in sources))
        size = entry.size if isinstance(entry, Stream) else None
        if size and entry.pattern == "all_to_all":
            if size < len(sources):
                message = f"is each host's whole buffer, split among {len(sources)}: raise it"
                raise SettingError(self._at("size"), message)
            size //= len(sources)
        count, pairs = self._pairs(entry, sources)
        return Plan(count, (Transfer(src, dst, size, entry.start) for src, dst in pairs))

    def _at(self, *keys: str) -> KeyPath:
        return ("traffic", self.group, *keys)

    def _hosts(self, parts: Sequence[str], key: str) -> list[str]:
        return host_set(parts, self.rates, self._at(key), self.fabric)

    def _host_of(self, name: str) -> str:
        return name if name in self.rates or not self.fabric else self.fabric.nics[name].host

    def _rate_of(self, name: str) -> int:
        fabric = self.fabric
        return (
            fabric.nics[name].port.rate_bps if fabric and name in fabric.nics else self.rates[name]
        )

    def _check_peers(self, hosts: list[str], entry: Entry) -> None:
        host, times = Counter(map(self._host_of, hosts)).most_common(1)[0]
        if times > 1:
            message = f"{host} is given {times} times: keep one"
            if len(nics := {name for name in hosts if self._host_of(name) == host}) > 1:
                message = (
                    f"'{entry.pattern}' takes each host once, and {host} is there with {len(nics)} "
                    "NICs: name the host, and give 'qps' to use them all, or one entry for each NIC"
                )
            raise SettingError(self._at("from"), message)
        if len(hosts) < 2:
            message = f"'{entry.pattern}' sends among these hosts: give at least two"
            raise SettingError(self._at("from"), message)

    def _pairs(
        self, entry: Entry, sources: list[str]
    ) -> tuple[int, Iterator[tuple[str, str | None]]]:
        count = len(sources)
        if entry.pattern == "all_to_all":
            # Each starts with its neighbour, or else all would start on the first host.
            turns = ((rank, step) for rank in range(count) for step in range(1, count))
            pairs = ((sources[rank], sources[(rank + step) % count]) for rank, step in turns)
            return count * (count - 1), pairs
        if entry.pattern == "permutation":
            draw = random.Random(f"{self.scenario.seed} {self.group}")
            return count, zip(sources, _derangement(sources, draw), strict=True)
        if entry.to is None:
            return count, ((src, None) for src in sources)
        targets = self._hosts(entry.to, "to")
        if entry.pattern == "pairs":
            if count != len(targets):
                counts = f"{count} in 'from' and {len(targets)} in 'to'"
                raise SettingError(self._at("pattern"), f"cannot pair {counts}: make them equal")
            ends = zip(map(self._host_of, sources), map(self._host_of, targets), strict=True)
            if alone := next((a for a, b in ends if a == b), None):
                message = f"{alone} is paired with itself: reorder one list"
                raise SettingError(self._at("to"), message)
            return count, zip(sources, targets, strict=True)
        times = Counter(map(self._host_of, targets))
        total = sum(len(targets) - times[self._host_of(src)] for src in sources)
        if not total:
            raise SettingError(self._at("to"), "a host cannot send to itself: name another")
        host = cache(self._host_of)
        return total, ((src, dst) for src in sources for dst in targets if host(src) != host(dst))

    def _collective(self, entry: Roce, ranks: list[str]) -> Plan:
        assert entry.pattern
        assert entry.size
        if entry.size < (parts := len(ranks) * entry.qps):
            message = f"is each host's whole buffer, split into {parts} parts: raise it"
            raise SettingError(self._at("size"), message)
        legs = list(COLLECTIVES[entry.pattern](len(ranks), entry.size))
        transfers = (
            Transfer(ranks[leg.src], ranks[leg.dst], leg.size, entry.start, None, leg.step)
            for leg in legs
        )
        return Plan(len(legs), transfers)

    def _poisson(self, entry: Roce, hosts: list[str]) -> Plan:
        assert entry.sizes
        assert entry.load
        sizes = find_distribution(
            entry.sizes.file, self.folder, self._at("sizes"), entry.sizes.unit
        )
        end = min(entry.stop or self.scenario.duration, self.scenario.duration)
        per_bit = entry.load / (8 * sizes.mean * SECOND)
        per_ps = [self._rate_of(host) * per_bit for host in hosts]
        fewer = "give an earlier 'stop', a lower 'load' or fewer hosts"
        if entry.fan_in >= len(hosts):
            message = f"needs {entry.fan_in + 1} hosts in 'from', which has {len(hosts)}: lower it"
            raise SettingError(self._at("fan_in"), message)
        arrivals = self._arrivals(hosts, per_ps, sizes, entry.start, end, entry.fan_in)
        return Plan(sum(per_ps) * (end - entry.start), arrivals, fewer)

    def _arrivals(
        self,
        hosts: list[str],
        per_ps: list[float],
        sizes: Distribution,
        start: int,
        end: int,
        fan_in: int,
    ) -> Iterator[Transfer]:
        transfers = []
        for rank, host in enumerate(hosts):
            # With a stream for each host, a later end only adds arrivals.
            draws = random.Random(f"{self.scenario.seed} {self.group} {host}")
            now, draw = float(start), draws.random
            while (now := now - fan_in * math.log(1 - draw()) / per_ps[rank]) < end:
                if fan_in == 1:
                    dst = hosts[(rank + 1 + int(draw() * (len(hosts) - 1))) % len(hosts)]
                    transfers.append(Transfer(host, dst, sizes.size_at(draw()), int(now)))
                else:  # The stream is then the receiver's.
                    size, steps = sizes.size_at(draw()), draws.sample(range(1, len(hosts)), fan_in)
                    senders = (hosts[(rank + step) % len(hosts)] for step in steps)
                    transfers += (Transfer(src, host, size, int(now)) for src in senders)
        if not transfers:
            message = f"no flow arrives before {format_time(end)}: raise load, stop or duration"
            raise SettingError(self._at(), message)
        yield from sorted(transfers, key=attrgetter("start_ps"))

    def _from_file(self, entry: Stream, demands: Iterator[Demand]) -> Iterator[Transfer]:
        hosts = self._hosts(entry.sources or ("all",), "from")
        end = min(entry.stop or self.scenario.duration, self.scenario.duration)

        @cache
        def dscp_for(src: str, priority: int) -> int | None:
            assert self.fabric
            priorities = self.fabric.nics_named(src)[0].port.qos.dscp_priorities
            choices = (entry.usual_dscp, *range(len(priorities)))
            return next((dscp for dscp in choices if priorities[dscp] == priority), None)

        origin = self.scenario.topology.from_file
        numbers = () if origin is None or entry.sources else origin.host_numbers
        positions = {number: index for index, number in enumerate(numbers)}
        is_job = isinstance(entry, Roce) and form_of(self.scenario, entry, self.folder)
        for demand in demands:
            if any(demand.triggers) and not is_job:
                raise demand.row.error("move 'Triggers N' to the top, with N as a plain number")
            if positions and demand.priority is not None:  # htsim numbers only its hosts.
                demand = _by_position(demand, positions)
            if max(demand.src, demand.dst) >= len(hosts):
                raise demand.row.error(_no_such_host(demand, hosts))
            src, dst, dscp = hosts[demand.src], hosts[demand.dst], None
            if self._host_of(src) == self._host_of(dst):
                raise demand.row.error(f"{src} cannot send to itself: remove this flow")
            start = entry.start + demand.start_ps - entry.origin
            if not entry.start <= start < end:
                raise demand.row.error(_out_of_time(demand, entry, end))
            if demand.priority is not None and entry.dscp is None:
                dscp = dscp_for(src, demand.priority)
                if dscp is None:
                    message = f"no DSCP has priority {demand.priority} at {src}: change dscp_map"
                    raise demand.row.error(message)
            stop = demand.stop_ps and entry.start + demand.stop_ps - entry.origin
            own_stop = stop if stop and stop < end else None
            yield Transfer(src, dst, demand.size, start, dscp, stop_ps=own_stop)


def _derangement(hosts: list[str], draw: random.Random) -> list[str]:
    """All are equally likely. At least a third of the shuffles leave no host in its place."""
    targets = list(hosts)
    while any(src == dst for src, dst in zip(hosts, targets, strict=True)):
        draw.shuffle(targets)
    return targets


def _by_position(demand: Demand, positions: dict[int, int]) -> Demand:
    """Turns the node numbers of the topology's file into positions among its hosts."""
    for number in {demand.src, demand.dst} - positions.keys():
        raise demand.row.error(f"there is no host {number} in topology.file: correct the number")
    return demand._replace(src=positions[demand.src], dst=positions[demand.dst])


def _no_such_host(demand: Demand, hosts: list[str]) -> str:
    message = (
        f"there is no host {max(demand.src, demand.dst)}: hosts count from 0, and "
        f"{len(hosts) - 1} ({hosts[-1]}) is the last, so use more of them"
    )
    if demand.priority is None:  # htsim numbers only its hosts.
        return message
    return (
        f"{message}. If the file's numbers count switches too, as HPCC's do, give its topology as "
        f"topology.file, or repeat a host in 'from' in each switch's place: 'from: [{hosts[0]}, "
        "all]' where node 0 is the switch"
    )


def _out_of_time(demand: Demand, entry: Stream, end: int) -> str:
    starts = f"this flow starts at {format_time(demand.start_ps)}"
    if demand.start_ps < entry.origin:
        return f"{starts}, before the entry's origin: lower that"
    key = "stop" if end == entry.stop else "duration"
    remedy = f"raise {key}"
    if not entry.origin and (seconds := demand.start_ps // SECOND):
        remedy += f", or add 'origin: {seconds}s' to the entry to count the file's times from there"
    return f"{starts}, too late for '{key}: {format_time(end)}': {remedy}"
