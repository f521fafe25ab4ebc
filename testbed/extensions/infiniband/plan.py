"""Resolves the settings of an InfiniBand fabric's ports and switches."""

from dataclasses import replace

from testbed.core.errors import SettingError
from testbed.core.qos import PortQos
from testbed.core.units import NEVER, format_time
from testbed.core.wire import transmission_ps
from testbed.extensions.infiniband import schema
from testbed.extensions.infiniband.link_layer import check_link_layer
from testbed.extensions.infiniband.model import (
    BLOCK,
    DATA_LANES,
    SERVICE_LEVELS,
    UPDATE_SIZE,
    CreditLink,
    Fecn,
    blocks_of,
    largest_packet,
)
from testbed.fabric.graph import Fabric, Memory, Port, Switch
from testbed.fabric.hooks import FabricHooks, LinkLayer
from testbed.scenario import devices
from testbed.scenario.document import KeyPath
from testbed.scenario.schema import Scenario

_BYTES_BETWEEN_UPDATES = 16 * 1024
_HIGH_LIMIT_UNIT, _NO_HIGH_LIMIT = 4096, 255
_MOST_UPDATES = 0.25  # of a link's time, for one lane


class InfinibandQos(PortQos):
    """A service level takes the place of the DSCP, and a virtual lane that of the priority."""

    link_layer, frame_overhead = "infiniband", 0
    pfc_tx = pfc_rx = frozenset(range(DATA_LANES))

    def largest_frame(self, mtu: int) -> int:
        return largest_packet(mtu)

    def marking_of(self, priority: int) -> None:
        """Returns nothing, since FECN takes the place of ECN."""


def _credit_qos(scenario: Scenario, keys: devices.Switch, rate: int, faces_host: bool) -> PortQos:
    own = keys.of(schema.InfinibandKeys)
    lanes, blocks = own.virtual_lanes, own.credit.buffer // BLOCK
    interval = own.credit.interval
    nics = (scenario.nic, *scenario.overrides.values())
    controlled = any(nic.congestion_control.name != "none" for nic in nics)
    fecn = own.fecn or (schema.Fecn() if controlled else None)
    link = CreditLink(
        blocks,
        max(transmission_ps(_BYTES_BETWEEN_UPDATES, rate), 1) if interval == "auto" else interval,
        lanes.vlarb_high,
        lanes.vlarb_low,
        NEVER if lanes.high_limit == _NO_HIGH_LIMIT else lanes.high_limit * _HIGH_LIMIT_UNIT,
        _fecn(fecn, blocks * BLOCK, faces_host) if fecn and fecn.threshold else None,
    )
    return InfinibandQos(
        trust="dscp",
        dscp_map=lanes.sl2vl + (0,) * (SERVICE_LEVELS - len(lanes.sl2vl)),
        selected_flow_control="credit",
        class_weights=(1,) * DATA_LANES,
        classes=tuple(range(DATA_LANES)),
        credit=link,
    )


def _fecn(given: schema.Fecn, buffer: int, faces_host: bool) -> Fecn:
    return Fecn(
        buffer * (16 - given.threshold) // 16,
        given.victim_mask == "all" or (given.victim_mask == "hosts" and faces_host),
        given.packet_size * BLOCK,
        given.marking_rate,
    )


def _credit_switch(ports: tuple[Port, ...]) -> Switch:
    """Its memory is its input buffers, and none of it is shared."""
    buffer = sum(DATA_LANES * port.qos.credit.buffer_bytes for port in ports if port.qos.credit)
    memory = Memory(BLOCK, 0, 0, 0, 0, 0, {}, {})
    return Switch(
        ports[0].node, ports, buffer, memory, kind="infiniband", load_balancing="destination"
    )


def _set_strides(fabric: Fabric) -> None:
    """A tier gets only every n-th destination from a tier below with n switches above it."""
    strides = dict.fromkeys(fabric.edge_switches, 1)
    while strides:
        above: dict[str, int] = {}
        for name, stride in strides.items():
            fabric.switches[name] = replace(fabric.switches[name], stride=stride)
        for name, stride in strides.items():
            peers = (fabric.switches.get(port.peer) for port in fabric.switches[name].ports)
            ups = dict.fromkeys(peer.name for peer in peers if peer and not peer.stride)
            above |= dict.fromkeys(ups, min(stride * len(ups), 1 << 30))
        strides = above


def _check_credit_ports(scenario: Scenario, fabric: Fabric) -> None:
    """Refuses what would leave a packet waiting for ever."""

    def origin(key: str) -> KeyPath:
        changed = (name for name, own in scenario.overrides.items() if key in own.model_fields_set)
        return next((("overrides", name, key) for name in changed), ("switch", key))

    levels = {entry.effective_dscp for entry in scenario.traffic.values()}
    if any(entry.dscp is None for entry in scenario.traffic.values()):
        levels = set(range(8))  # A matrix file gives the priorities.
    if any(nic.bond for nic in fabric.nics.values()):
        key = ("bonds",) if scenario.topology.bonds else ("leaf_spine", "dual_homed")
        message = "InfiniBand does not bond ports for RDMA: list the links, and give no bond"
        raise SettingError(("topology", *key), message)
    first = next(iter(fabric.ports.values()))
    for port in {id(port.qos): port for port in fabric.ports.values()}.values():
        link = port.qos.credit
        assert link
        if port.largest_frame != first.largest_frame:
            message = f"{first.name} and {port.name} differ in MTU: give InfiniBand links one MTU"
            raise SettingError(("topology",), message)
        if link.buffer_blocks < (least := blocks_of(port.largest_frame)):
            message = (
                f"{port.name} cannot hold one packet: give a buffer of {least * BLOCK} or more"
            )
            raise SettingError(origin("credit"), message)
        shortest = int(transmission_ps(UPDATE_SIZE, port.rate_bps) / _MOST_UPDATES) * len(levels)
        if link.interval_ps < shortest:
            remedy = f"give an interval of {format_time(shortest)} or more"
            raise SettingError(origin("credit"), f"updates would crowd {port.name}: {remedy}")
        served = {lane for lane, weight in link.high + link.low if weight}
        for level in sorted(levels):
            if (lane := port.qos.dscp_priorities[level]) not in served:
                message = f"service level {level} takes lane {lane} at {port.name}, which has no "
                raise SettingError(origin("virtual_lanes"), message + "weight: give it one")


def _finish(scenario: Scenario, fabric: Fabric, _resolver: object) -> None:
    if fabric.is_infiniband:
        _check_credit_ports(scenario, fabric)
        _set_strides(fabric)


def _link_layer(scenario: Scenario) -> LinkLayer | None:
    is_infiniband = scenario.switch.flow_control == "credit"
    return LinkLayer(_credit_qos, _credit_switch) if is_infiniband else None


HOOKS = FabricHooks(_finish, check_link_layer, link_layer=_link_layer)
