"""Reads what the packets of each flow met into a measurement."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from testbed.core.crossings import CrossingTable
from testbed.core.measurement import Measurement, Reordering
from testbed.engine.network import Network
from testbed.engine.packet import FlowKey, HopStats
from testbed.engine.switch.queue import Queue

# Beyond this many sprayed flows, each keeps only its busiest path and those with trouble.
_MOST_SPRAYED = 512
_KEYS_AT_ONCE = 256  # whose hops stay in the cache while each column is read


def read_flow_keys(
    network: Network, flow_keys: Iterable[FlowKey], sprayed: int, measurement: Measurement
) -> None:
    """Reads crossings and reorderings. It uses up `flow_keys`, of which so many are `sprayed`."""
    table, stuck = measurement.crossings, _count_queued(network)
    hosts = {port.nic.address: port.plan.node for port in network.nics.values()}
    ports, nics = [*network.fabric.ports], [*network.fabric.nics, None]  # -1 is none.
    remaining = iter(flow_keys)
    while batch := list(islice(remaining, _KEYS_AT_ONCE)):
        keys: list[FlowKey] = []
        hops = []
        for key in batch:
            if key.overtaken:
                ends = hosts.get(key.src), hosts.get(key.dst)
                measurement.reorderings.append(
                    Reordering(*ends, key.flow, key.overtaken, key.farthest)
                )
            own = _all_onward(key)
            if sprayed > _MOST_SPRAYED and key.sprayed:
                kept = _busiest_path(key) | (stuck.keys() & own)
                own = [hop for hop in own if hop.dropped or hop.held_ps or hop in kept]
            key.onward = key.ahead = None  # The table takes the room of the hops.
            if own:
                keys.append(key)
                hops += own
                table.starts.append(len(table.ingress) + len(hops))
        table.add_zeros(len(keys), len(hops))
        _add_directions(table, keys, hosts, nics)
        _add_rows(table, hops, ports, stuck)


def _all_onward(key: FlowKey) -> list[HopStats]:
    hops = [] if key.onward is None else [key.onward]
    for hop in hops:
        if hop.alternative is not None:
            hops.append(hop.alternative)
        if hop.onward is not None:
            hops.append(hop.onward)
    return hops


def _busiest_path(key: FlowKey) -> set[HopStats]:
    path, hop = set(), key.onward
    while hop is not None:
        other = hop.alternative
        while other is not None:
            if other.packets > hop.packets:
                hop = other
            other = other.alternative
        path.add(hop)
        hop = hop.onward
    return path


def _add_directions(
    table: CrossingTable, keys: list[FlowKey], hosts: dict[int, str], nics: list[str | None]
) -> None:
    """Fills in the table's last directions."""
    dscp, roce, sprayed = table.dscp, table.roce, table.sprayed
    connection, flow = table.connection, table.flow
    starts, direction = table.starts, table.direction
    for number, key in enumerate(keys, len(table.src)):
        dscp[number], roce[number], sprayed[number] = key.dscp, key.roce, key.sprayed
        connection[number], flow[number] = key.dest_qp, key.flow
        for row in range(starts[number], starts[number + 1]):
            direction[row] = number
    table.src += [hosts.get(key.src) for key in keys]
    table.dst += [hosts.get(key.dst) for key in keys]
    table.src_nic += [nics[key.source] for key in keys]
    table.dst_nic += [nics[key.target] for key in keys]


def _add_rows(
    table: CrossingTable, hops: list[HopStats], ports: list[str], stuck: dict[HopStats, int]
) -> None:
    """Fills in the table's last rows."""
    priority, tagged, packets, size = table.priority, table.tagged, table.packets, table.bytes
    waited_ps, held_ps = table.waited_ps, table.held_ps
    for row, hop in enumerate(hops, len(table.ingress)):
        priority[row], tagged[row] = hop.priority, hop.tagged
        packets[row], size[row] = hop.packets, hop.bytes
        waited_ps[row], held_ps[row] = hop.waited_ps, hop.held_ps
        if hop.dropped:
            table.dropped[row] = hop.dropped
        if stuck and stuck.get(hop):
            table.paused_bytes[row] = stuck[hop]
    table.ingress += [ports[hop.ingress] for hop in hops]
    table.egress += [ports[hop.egress] if hop.egress >= 0 else None for hop in hops]


def _count_queued(network: Network) -> dict[HopStats, int]:
    """Adds the waits of the packets that are still queued to their hops.

    Returns, for each such hop, how many of its bytes are in a paused queue.
    """
    now, stuck = network.clock.now, Counter[HopStats]()
    lanes = [lane for port in network.ports.values() for lane in port.lanes]
    for queue in [lane for lane in lanes if isinstance(lane, Queue) and lane.bytes]:
        for packet in queue.packets:
            stuck[packet.hop_stats] += packet.charge if queue.paused else 0
            packet.hop_stats.waited_ps += now - packet.at
            packet.hop_stats.held_ps += queue.paused_ps(now) - packet.paused_before
    return dict(stuck)
