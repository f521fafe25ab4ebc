"""Plans each pipelined switch: its port numbers, its loops, and the passes of its SwitchML jobs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from testbed.core.errors import SettingError, suggest
from testbed.core.wire import ETHERNET_HEADER
from testbed.extensions.switchml import model as chip
from testbed.extensions.switchml.model import (
    FRONT_LANES,
    LANES,
    PORTS_IN_A_PIPE,
    Job,
    Pipes,
    pipe_of,
)
from testbed.extensions.switchml.schema import AllReduce, Switchml, SwitchmlKeys, numbers_in
from testbed.fabric.graph import Fabric, Port, Switch
from testbed.fabric.hooks import FabricHooks
from testbed.fabric.hosts import host_set
from testbed.fabric.resolver import Resolver
from testbed.scenario.document import KeyPath
from testbed.scenario.schema import Scenario

_FOLDED = 1024
_Entries = dict[str, tuple[AllReduce, list[str]]]  # by group, with its workers


def _add_pipes(scenario: Scenario, fabric: Fabric, resolver: Resolver) -> None:
    """Makes a switch pipelined if it has workers, or hosts on numbered ports."""
    entries: dict[str, _Entries] = {}
    for group, entry in scenario.traffic.items():
        if isinstance(entry, AllReduce):
            workers = _workers(group, entry, fabric)
            entries.setdefault(fabric.nics[workers[0]].port.peer, {})[group] = entry, workers
    for name in fabric.edge_switches:
        switch = fabric.switches[name]
        merge = resolver.keys_of(switch)
        given, path = merge.keys.of(SwitchmlKeys).switchml, merge.origin("switchml")
        if given is None and name not in entries:
            continue
        for host in filter(fabric.hosts.__contains__, given.ports if given else ()):
            edge = _port_of(fabric, host, (*path, "ports", host)).peer
            own = resolver.keys_of(fabric.switches[edge]).keys.of(SwitchmlKeys).switchml
            if not own or host not in own.ports:
                raise SettingError((*path, "ports", host), f"{host} is not on {name}: remove it")
        planner = _Planner(fabric, switch, given or Switchml(), path, entries.get(name, {}))
        pipes = planner.plan()
        if pipes.numbers or not entries:
            if switch.kind != "ethernet":
                where = path if given else ("traffic", next(iter(entries[name])), "kind")
                raise SettingError(where, "SwitchML needs a plain Ethernet switch: use one")
            fabric.switches[name] = replace(switch, kind="pipelined", pipes=pipes)


def _workers(group: str, entry: AllReduce, fabric: Fabric) -> list[str]:
    where = ("traffic", group, "from")
    workers, most = host_set(entry.sources or (), fabric.hosts, where, fabric), chip.MOST_WORKERS
    host, times = Counter(workers).most_common(1)[0]
    if times > 1:
        raise SettingError(where, f"{host} is given {times} times: keep one")
    if not 2 <= len(workers) <= most[entry.payload]:
        limits = f"2 to {most[entry.payload]} workers with {entry.payload} B payloads"
        raise SettingError(where, f"SwitchML takes {limits}, and not {len(workers)}")
    first = _port_of(fabric, workers[0], where)
    least = entry.payload + chip.HEADERS - ETHERNET_HEADER
    for port in (_port_of(fabric, worker, where) for worker in workers):
        if port.peer != first.peer:
            places = f"{first.node} is on {first.peer} and {port.node} on {port.peer}"
            raise SettingError(where, f"{places}, but one switch aggregates: use its hosts alone")
        if port.mtu < least:
            message = f"does not fit the MTU of {port.node}: raise that to {least}"
            raise SettingError(("traffic", group, "payload"), message)
    return workers


def _port_of(fabric: Fabric, name: str, where: KeyPath) -> Port:
    """Returns the one port of a host, by which the aggregating switch knows it."""
    nic = fabric.nics_named(name)[0]
    if nic.name != nic.host:
        has = "a bond" if nic.bond else "several NICs"
        message = f"{nic.host} has {has}, and a SwitchML worker has one port: give it one link"
        raise SettingError(where, message)
    if nic.port.peer not in fabric.switches:
        raise SettingError(where, f"SwitchML aggregates in a switch: cable {name} to one")
    return nic.port


class _Planner:
    def __init__(
        self, fabric: Fabric, switch: Switch, settings: Switchml, path: KeyPath, entries: _Entries
    ) -> None:
        self._hosts, self._switch = fabric.nics, switch
        self._settings, self._path, self._entries = settings, path, entries
        self._ports = range(settings.pipes * PORTS_IN_A_PIPE)

    def plan(self) -> Pipes:
        loops = self._settings.recirculation
        for port in loops.rates:
            self._check_exists(port, "recirculation", "rates", str(port))
        looped = self._looped()
        pipes = Pipes(
            self._settings.pipes,
            {},
            self._parsed_as_recirculated(looped),
            looped,
            loops.rate,
            dict(loops.rates),
            loops.queue,
            loops.delay,
        )
        numbers = self._numbers(pipes)
        return replace(pipes, numbers=numbers, jobs=tuple(self._jobs(numbers)))

    def _looped(self) -> frozenset[int]:
        folded = [g for g, (entry, _) in self._entries.items() if entry.payload == _FOLDED]
        if folded and self._settings.pipes < 4:
            raise SettingError(
                ("traffic", folded[0], "payload"),
                f"1024 B is folded over four pipes, and {self._switch.name} has two: give 256",
            )
        ports = [*self._ports[chip.RECIRCULATION_PORT :: PORTS_IN_A_PIPE]]
        if self._settings.loopback != "auto":
            ports += self._listed("loopback")
        elif folded:
            ports += self._ports[chip.SPARE_PORT :: PORTS_IN_A_PIPE]
            ports += (port for port in self._ports if pipe_of(port) and chip.is_front(port))
        exist = (port for port in ports if port % PORTS_IN_A_PIPE < chip.LOCAL_PORTS)
        return _with_their_lanes(port for port in exist if port != chip.CPU_PORT)

    def _parsed_as_recirculated(self, looped: frozenset[int]) -> frozenset[int]:
        if self._settings.parser == "open":
            return looped
        if self._settings.parser != "stock":
            return frozenset(self._listed("parser"))
        beyond_the_first = {port for port in self._ports if pipe_of(port)} - {chip.CPU_PORT}
        return frozenset({chip.SPARE_PORT, chip.RECIRCULATION_PORT} | beyond_the_first)

    def _listed(self, key: str) -> list[int]:
        ports = list(numbers_in(getattr(self._settings, key)))
        self._check_exists(max(ports, default=0), key)
        return ports

    def _check_exists(self, port: int, *keys: str) -> None:
        if port not in self._ports:
            place = f"port {port} is in pipe {pipe_of(port)}, and {self._switch.name} has two pipes"
            raise SettingError((*self._path, *keys), f"{place}: use pipes 0 and 1, or 'pipes: 4'")

    def _numbers(self, pipes: Pipes) -> dict[str, int]:
        owners: dict[int, str] = {}
        for host, port in self._settings.ports.items():
            where = (*self._path, "ports", host)
            if host not in self._hosts:
                raise SettingError(where, f"there is no such host: {suggest(host, self._hosts)}")
            if self._hosts[host].port.peer == self._switch.name:
                self._check_exists(port, "ports", host)
                if owners.setdefault(port, host) != host:
                    raise SettingError(where, f"{owners[port]} has port {port} too: give another")
        numbers = {host: port for port, host in owners.items()}
        # Whole ports first, and then those broken out in two and in four.
        lanes = (port for lane in (0, 2, 1, 3) for port in range(lane, FRONT_LANES, LANES))
        free = (port for port in lanes if port not in owners and pipes.takes_a_host(port))
        jobs: dict[str, str] = {}
        for group, (_, workers) in self._entries.items():
            where = ("traffic", group, "from")
            for worker in workers:
                if jobs.setdefault(worker, group) != group:
                    message = (
                        f"{worker} works for '{jobs[worker]}' too: give each job its own hosts"
                    )
                    raise SettingError(where, message)
                if worker not in numbers:
                    numbers[worker] = next(free, -1)
                if numbers[worker] < 0:
                    message = f"pipe 0 has no port left for {worker}: give it one in switchml.ports"
                    raise SettingError(where, message)
        return numbers

    def _jobs(self, numbers: Mapping[str, int]) -> Iterator[Job]:
        slot = identity = 0
        for group, (entry, workers) in self._entries.items():
            if slot + entry.slots > chip.POOL_SLOTS:
                left = f"{chip.POOL_SLOTS - slot} of the switch's {chip.POOL_SLOTS} slots are left"
                raise SettingError(("traffic", group, "slots"), f"only {left}: give fewer")
            routes = {
                worker: self._route(entry.payload, numbers[worker], identity + rank)
                for rank, worker in enumerate(workers)
            }
            shape = entry.payload, entry.size, entry.element, entry.slots
            yield Job(group, routes, *shape, slot, entry.effective_dscp)
            slot, identity = slot + entry.slots, identity + len(workers)

    def _route(self, payload: int, entry_port: int, identity: int) -> tuple[int, ...]:
        route = [entry_port]
        for step in chip.PASSES[payload][1:]:
            port = getattr(self._settings.passes, step.name)
            if port is None:
                port = _harvest_port(step, pipe_of(route[step.quarter]))
            elif step.consumes and chip.is_front(port):
                port += (port + LANES * identity) % FRONT_LANES - port % FRONT_LANES
            self._check_exists(port, "passes", step.name)
            route.append(port)
        return tuple(route)


def _harvest_port(step: chip.Pass, pipe: int) -> int:
    """As SwitchML has them, but pipe 2 uses one port twice, since its other serves the CPU."""
    spare = pipe * PORTS_IN_A_PIPE + chip.SPARE_PORT
    if step.name in ("harvest5", "harvest6") and spare != chip.CPU_PORT:
        return spare
    return pipe * PORTS_IN_A_PIPE + chip.RECIRCULATION_PORT


def _with_their_lanes(ports: Iterable[int]) -> frozenset[int]:
    """A front-panel port loops back with all its four lanes."""
    return frozenset(
        lane
        for port in ports
        for first in [port - port % LANES]
        for lane in (range(first, first + LANES) if chip.is_front(port) else [port])
    )


HOOKS = FabricHooks(_add_pipes)
