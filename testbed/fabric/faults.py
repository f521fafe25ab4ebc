"""Places a scenario's faults on the fabric's ports."""

from collections.abc import Iterator

from testbed.core import faults
from testbed.core.errors import SettingError, suggest
from testbed.core.pause import LONGEST_QUANTA
from testbed.core.qos import Thresholds
from testbed.core.units import NEVER
from testbed.fabric.graph import Fabric, Port
from testbed.fabric.headroom import automatic_xoff, required_headroom
from testbed.scenario import faults as entries
from testbed.scenario.document import KeyPath
from testbed.scenario.names import split_end
from testbed.scenario.schema import Scenario


def place_faults(scenario: Scenario, fabric: Fabric) -> Iterator[faults.Fault]:
    by_place: dict[tuple[str, str], list[faults.Fault]] = {}
    for index, entry in enumerate(scenario.faults):
        where = ("faults", index)
        scenario.check_start(entry.start, where)
        if isinstance(entry, entries.Mark) and entry.group not in (None, *scenario.traffic):
            hint = suggest(str(entry.group), scenario.traffic)
            raise SettingError((*where, "group"), f"no traffic is named '{entry.group}': {hint}")
        if isinstance(entry, entries.SlowRank):  # It strikes a job, and no port.
            continue
        for port in _whole_part(entry, scenario, fabric) or _ports(entry, fabric, (*where, "at")):
            fault = _fault(entry, port, fabric, where)
            # A link is down at both of its ends, whichever is named.
            place = min(port.name, port.peer_port) if entry.kind == "link_down" else port.name
            earlier = by_place.setdefault((fault.kind, place), [])
            if any(faults.overlap(fault, other) for other in earlier):
                message = f"overlaps an earlier {fault.kind} at {entry.at}: give that one a 'stop'"
                raise SettingError(where, message)
            earlier.append(fault)
            yield fault


def _whole_part(entry: entries.Fault, scenario: Scenario, fabric: Fabric) -> list[Port]:
    """Finds the links that go down with a switch, or with a plane, which are those of its NICs."""
    if entry.kind != "link_down":
        return []
    if entry.at in fabric.switches:
        return list(fabric.switches[entry.at].ports)
    rails = scenario.topology.rails
    planes = [f"plane{number + 1}" for number in range(rails.planes if rails else 0)]
    if entry.at not in planes:
        return []
    return [
        gpu[planes.index(entry.at)].port for host in fabric.hosts for gpu in fabric.gpus_of(host)
    ]


def _ports(entry: entries.Fault, fabric: Fabric, where: KeyPath) -> list[Port]:
    """Finds the port that `at` names or, for a fault of a whole host, those of all its NICs."""
    port = fabric.find_port(entry.at)
    if isinstance(entry, entries.SlowReceiver | entries.PauseStorm | entries.PauseDelay):
        if entry.at in fabric.hosts:
            return [nic.port for nic in fabric.hosts[entry.at].nics]
        if (port.node if port else split_end(entry.at)[0]) not in fabric.hosts:
            message = f"{entry.kind} needs a host, and '{entry.at}' is none"
            raise SettingError(where, f"{message}: {suggest(entry.at, fabric.hosts)}")
    if port is None:
        raise SettingError(where, fabric.why_no_port(entry.at))
    return [port]


def _fault(entry: entries.Fault, port: Port, fabric: Fabric, where: KeyPath) -> faults.Fault:
    common = (port.name, entry.start, entry.stop)
    if isinstance(entry, entries.Loss):
        return faults.Loss(*common, entry.rate)
    if isinstance(entry, entries.PortFault):
        return entry.at_port(port.name)
    if isinstance(entry, entries.Mark):
        if (
            port.peer in fabric.switches
            and (own := fabric.switches.get(port.node))
            and own.scheduling
        ):
            message = f"{port.name} sends cells, which carry no mark: name a port that faces a host"
            raise SettingError((*where, "at"), message)
        return faults.Mark(*common, entry.every, entry.group)
    if isinstance(entry, entries.LinkDown):
        return faults.LinkDown(*common, None if entry.reroute == "never" else entry.reroute)
    if isinstance(entry, entries.PauseDelay):
        return faults.PauseDelay(*common, entry.delay)
    if isinstance(entry, entries.SlowReceiver) and port.qos.credit:
        # Its credits bound what it holds, so it neither pauses nor drops.
        return faults.SlowReceiver(*common, entry.rate, Thresholds(NEVER, NEVER, 0, 0, 0))
    if isinstance(entry, entries.SlowReceiver):
        peer = fabric.opposite(port)
        frame = max(port.largest_frame, peer.largest_frame)
        room = required_headroom(port.rate_bps, port.delay_ps, peer.qos.pause_response_ps, frame)
        loop_ps = 2 * port.delay_ps + peer.qos.pause_response_ps
        xoff = automatic_xoff(entry.rate, loop_ps, frame) if entry.xoff == "auto" else entry.xoff
        limits = Thresholds(xoff, xoff * 4 // 5, room, room, LONGEST_QUANTA)
        return faults.SlowReceiver(*common, entry.rate, limits)
    assert isinstance(entry, entries.PauseStorm)
    if entry.priority is None and not port.qos.pfc_tx:
        message = f"{fabric.nic_at(port).name} has no lossless priority to pause: give 'priority'"
        raise SettingError(where, message)
    chosen = port.qos.pfc_tx if entry.priority is None else frozenset({entry.priority})
    return faults.PauseStorm(*common, chosen)
