"""A cycle of paused queues, each of which waits for the next."""

from collections.abc import Iterator

from testbed.results.findings.finding import Finding
from testbed.results.observed import Observed

_Queue = tuple[str, int]  # an egress port and a priority


def deadlocks(observed: Observed) -> Iterator[Finding]:
    """A queue stays paused for good if its peer cannot get down to XON without stuck queues."""
    held: dict[_Queue, dict[_Queue, int]] = {}  # by ingress, the bytes in each paused queue
    for crossing in observed.measurement.crossings:
        if crossing.paused_bytes and crossing.egress:
            queues = held.setdefault(_ingress(observed, crossing.ingress, crossing.priority), {})
            queue = (crossing.egress, crossing.priority)
            queues[queue] = queues.get(queue, 0) + crossing.paused_bytes
    stuck = {queue for queues in held.values() for queue in queues}

    def waits_for(queue: _Queue) -> list[_Queue]:
        peer = observed.fabric.opposite(observed.fabric.ports[queue[0]])
        ahead = held.get(_ingress(observed, peer.name, queue[1]), {})
        blockers = sorted(stuck & ahead.keys())
        limits = peer.qos.thresholds
        return blockers if limits and sum(ahead[b] for b in blockers) > limits.xon else []

    while freed := {queue for queue in stuck if not waits_for(queue)}:
        stuck -= freed
    if not stuck:
        return
    walk = [min(stuck)]
    while (following := waits_for(walk[-1])[0]) not in walk:
        walk.append(following)
    cycle = [port for port, _ in walk[walk.index(following) :]]
    message = (
        f"At the end, {' -> '.join([*cycle, cycle[0]])} were each paused until the next drains, on "
        f"priority {following[1]}. They never will. Change the links so that paths form no cycle."
    )
    yield Finding("pfc_deadlock", "error", cycle, message)


def _ingress(observed: Observed, port: str, priority: int) -> _Queue:
    """Global pause counts all of a port's priorities together."""
    return port, 0 if observed.fabric.ports[port].qos.flow_control == "pause" else priority
