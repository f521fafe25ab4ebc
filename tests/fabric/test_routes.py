"""Routes are kept by pod, and must be those that a search for each edge switch would find."""

import pytest
from support import flow

from testbed.api import prepare
from testbed.fabric.routing import shortest_routes

CHAIN = [["h1", "s1"], ["s1", "s2"], ["h3", "s2"], ["s2", "s3"], ["h2", "s3"]]


def distances_to(edge, trunks):
    distances, reached = {edge: 0}, [edge]
    for name in reached:
        for port in trunks[name]:
            if port.peer not in distances:
                distances[port.peer] = distances[name] + 1
                reached.append(port.peer)
    return distances


@pytest.mark.parametrize(
    ("topology", "down"),
    [
        ({"fat_tree": {"k": 4}}, ()),
        ({"fat_tree": {"k": 4}}, ("leaf1:spine1", "spine1:leaf1")),
        ({"links": CHAIN}, ()),
        ({"links": CHAIN}, ("s1:s2", "s2:s1")),
    ],
)
def test_each_route_has_the_ports_that_lead_nearer(topology, down):
    fabric = prepare({"topology": topology, "traffic": {"a": flow()}}, backend="sim").fabric
    trunks = {
        name: [p for p in switch.ports if p.peer in fabric.switches and p.name not in down]
        for name, switch in fabric.switches.items()
    }
    expected = {name: {} for name in trunks}
    for edge in fabric.edge_switches:
        distances = distances_to(edge, trunks)
        for name in distances.keys() - {edge}:
            nearer = (port for port in trunks[name] if distances[port.peer] < distances[name])
            expected[name][edge] = set(nearer)
    for name, routes in shortest_routes(fabric, down).items():
        assert {edge: set(ports) for edge, ports in routes.items()} == expected[name]
        assert set(map(frozenset, routes.ecmp_groups)) == set(map(frozenset, routes.values()))
