"""Chooses the NICs that each queue pair uses, at the start and after a link has failed."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence

from testbed.core.flows import Flow
from testbed.fabric.graph import Fabric, Nic
from testbed.fabric.routing import Reachability

NicPair = tuple[Nic, Nic]  # the sender's and the receiver's


class NicChooser:
    """Spreads a host's queue pairs over its NICs: by hash within a bond, and otherwise in turn."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric, self._reachability = fabric, Reachability(fabric)
        self._sending: Counter[str] = Counter()  # queue pairs, by NIC or bond
        self._receiving: Counter[str] = Counter()

    def choose(self, src: str, dst: str, key: str) -> NicPair | None:
        """Returns None if no path joins them. Each is a host or a NIC, and a bond hashes `key`."""
        distance = self._reachability.distance
        senders, receivers = self._fabric.nics_named(src), self._fabric.nics_named(dst)
        senders = [nic for nic in senders if any(distance(nic, other) for other in receivers)]
        if not senders:
            return None

        def best_receiver(sender: Nic) -> tuple[int, int]:
            reached = ((nic, distance(sender, nic)) for nic in receivers)
            return min((self._receiving[nic.device], links) for nic, links in reached if links)

        # Of the sender's NICs whose turn it is, one on the rail of the receiver's next goes first.
        in_turn = _next_in_turn(sorted(senders, key=best_receiver), self._sending)
        sender = _hashed([nic for nic in senders if nic in in_turn], key)
        # Of the NICs whose turn it is, the nearest goes first, which keeps to the sender's rail.
        distances = {nic.name: links for nic in receivers if (links := distance(sender, nic))}
        nearest_first = [self._fabric.nics[n] for n in sorted(distances, key=distances.__getitem__)]
        members = _next_in_turn(nearest_first, self._receiving)
        return sender, _hashed(self._reachability.nearest(sender, members), f"{key} to")


def usual_rate_bps(fabric: Fabric, flows: Iterable[Flow]) -> int:
    """Returns the rate of the fastest NIC that these flows use, or 1 if they use none."""
    names = {name for flow in flows for pair in flow.nic_pairs for name in pair}
    nics = [fabric.nics[name] for name in names]
    routed = [nic for nic in nics if _has_uplinks(fabric, nic)]
    return max((nic.port.rate_bps for nic in routed or nics), default=1)


def planes_of(fabric: Fabric, nic: Nic) -> list[Nic]:
    """Returns a GPU's NICs that do the same job as this one, which is among them."""
    own = next(own for own in fabric.gpus_of(nic.host) if any(other is nic for other in own))
    return [other for other in own if _has_uplinks(fabric, other) == _has_uplinks(fabric, nic)]


def _has_uplinks(fabric: Fabric, nic: Nic) -> bool:
    """Tells whether its switch has uplinks. One that has none may stand for NVLink."""
    return nic.port.peer in fabric.switches and bool(fabric.switches[nic.port.peer].routes)


def standbys(fabric: Fabric, nic: Nic, of_job: bool) -> Sequence[Nic]:
    """Returns the NICs that can take a queue pair over: its bond's, or a job's other planes."""
    return planes_of(fabric, nic) if of_job and not nic.bond else fabric.bond_of(nic)


def failed_over(
    fabric: Fabric, pair: NicPair, reachability: Reachability, key: str, of_job: bool = False
) -> NicPair:
    """Moves a queue pair that has lost its path to the standbys of its NICs, if any has one."""
    if reachability.distance(*pair):
        return pair
    senders, receivers = (standbys(fabric, nic, of_job) for nic in pair)
    able = [nic for nic in senders if reachability.nearest(nic, receivers)]
    if not able:
        return pair
    sender = pair[0] if pair[0] in able else _hashed(able, key)
    return sender, _hashed(reachability.nearest(sender, receivers), f"{key} to")


def _next_in_turn(nics: Sequence[Nic], used: Counter[str]) -> list[Nic]:
    """Takes the NIC that has had the fewest turns, or the members of such a bond."""
    device = min((nic.device for nic in nics), key=used.__getitem__)
    used[device] += 1
    return [nic for nic in nics if nic.device == device]


def _hashed(nics: Sequence[Nic], key: str) -> Nic:
    digest = hashlib.blake2b(key.encode(), digest_size=4).digest()
    return nics[int.from_bytes(digest) % len(nics)]
