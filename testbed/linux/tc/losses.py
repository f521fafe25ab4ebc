"""The filters that carry out `loss` and `link_down`, at the far end of the link.

A frame has by then taken its time on the link, and its sender has seen no error, which would
fail an rxe queue pair. Each filter passes what it matches to the fault's switch, an action that
the agent turns on and off, and from there to an action that counts and drops.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from testbed.fabric.graph import Fabric, Port
from testbed.linux.lab import Lab
from testbed.linux.tc.elements import Filter
from testbed.linux.tc.queues import PortQueues
from testbed.model import pause
from testbed.model.faults import LinkDown, Loss

_LOAD_WORD, _LOAD_HALF, _LOAD_BYTE, _SHIFT_RIGHT, _RETURN = 0x20, 0x28, 0x30, 0x74, 0x06
_JUMP_IF_EQUAL, _JUMP_IF_ABOVE = 0x15, 0x25
_VLAN_TAG, _RANDOM = 0xFFFFF02C, 0xFFFFF038
_MISS, _MATCH = (_RETURN, 0, 0, 0), (_RETURN, 0, 0, 0xFFFFFFFF)


@dataclass(frozen=True)
class Dropper:
    """One direction of one fault, with the numbers of its actions."""

    fault: Loss | LinkDown
    sender: Port
    switch: int
    counters: dict[int, int]  # by the sender's priority


def droppers(lab: Lab, queues: Mapping[str, PortQueues]) -> list[Dropper]:
    def plan(fault: Loss | LinkDown, sender: Port) -> Dropper:
        # Action numbers are common to a namespace, which may be the machine's own.
        name = f"{lab.veth(sender)} {fault.kind} {fault.start_ps}"
        switch = zlib.crc32(name.encode()) >> 5 << 4 | 1 << 30
        counters = {priority: switch + 1 + priority for priority in queues[sender.name].priorities}
        return Dropper(fault, sender, switch, counters)

    return [plan(fault, sender) for fault, sender in _directions(lab.fabric)]


def filters(lab: Lab, dropper: Dropper) -> Iterator[Filter]:
    device = lab.veth(lab.fabric.opposite(dropper.sender))
    preference = 1 if isinstance(dropper.fault, LinkDown) else 2
    for priority, counter in dropper.counters.items():
        program = _program(dropper, priority)
        steps = ",".join(" ".join(map(str, step)) for step in program)
        match = f"bpf bytecode '{len(program)},{steps}'"
        actions = (
            f"skbedit mark 0 continue index {dropper.switch}",
            f"skbedit mark 0 drop index {counter}",
        )
        yield Filter(device, "ingress", preference, match, actions, piped=False)


def approximations(fabric: Fabric) -> Iterator[str]:
    for name in dict.fromkeys(sender.name for _, sender in _directions(fabric)):
        switch = fabric.switches.get(fabric.ports[name].node)
        if switch and len({(p.qos.trust, p.qos.dscp_priorities) for p in switch.ports}) > 1:
            yield (
                f"faults: the ports of {switch.name} classify differently, and what {name} loses "
                "counts under the priority that its own settings give."
            )


def _directions(fabric: Fabric) -> Iterator[tuple[Loss | LinkDown, Port]]:
    for fault in fabric.faults:
        port = fabric.ports[fault.port]
        if isinstance(fault, LinkDown):
            yield from ((fault, port), (fault, fabric.opposite(port)))
        elif isinstance(fault, Loss) and fault.probability:
            yield fault, port


def _program(dropper: Dropper, priority: int) -> list[tuple[int, int, int, int]]:
    """Classic BPF, the one classifier that can draw any probability."""
    qos = dropper.sender.qos
    program = [(_LOAD_HALF, 0, 0, 12), (_JUMP_IF_EQUAL, 0, 1, pause.ETHERTYPE), _MISS]
    if isinstance(dropper.fault, Loss):
        highest = max(round(dropper.fault.probability * 2**32) - 1, 0)
        program += [(_LOAD_WORD, 0, 0, _RANDOM), (_JUMP_IF_ABOVE, 0, 1, highest), _MISS]
    if qos.trust == "pcp":
        program += [(_LOAD_WORD, 0, 0, _VLAN_TAG), (_SHIFT_RIGHT, 0, 0, 13)]
        priorities = tuple(pause.PRIORITIES)
    else:
        program += [(_LOAD_BYTE, 0, 0, 15), (_SHIFT_RIGHT, 0, 0, 2)]
        priorities = qos.dscp_priorities
    values = [v for v, p in enumerate(priorities) if (p in dropper.counters) * p == priority]
    program += [(_JUMP_IF_EQUAL, len(values) - n, 0, value) for n, value in enumerate(values)]
    return [*program, _MISS, _MATCH]
