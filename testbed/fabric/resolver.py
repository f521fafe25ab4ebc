"""Resolves each port's, NIC's and switch's settings from the layers that apply to it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from testbed.core.qos import NicSettings, Pool, PortQos
from testbed.core.wire import CABLE_METRES_PER_SECOND, ETHERNET_HEADER, SMALLEST_MTU
from testbed.fabric.buffers import PortBuffers
from testbed.fabric.cabling import Cabling
from testbed.fabric.chips.hardware import Hardware, check_ports, hardware_of, slices_of
from testbed.fabric.chips.pools import is_sonic
from testbed.fabric.graph import End, Memory, Port, Switch
from testbed.fabric.headroom import automatic_xoff, required_headroom, standard_response_ps
from testbed.fabric.hooks import fabric_hooks
from testbed.fabric.memory import divide_memory
from testbed.fabric.merge import Layer, Merge, merged, overridden_keys
from testbed.fabric.nics import any_model_starts_with_dcqcn, nic_settings, with_model_defaults
from testbed.fabric.overrides import match_overrides
from testbed.fabric.port_qos import DEFAULT_KEYS, nic_qos, origins_of, switch_qos
from testbed.fabric.round_trip import Diameters
from testbed.fabric.vendor_defaults import sized_pools, vendor_headroom
from testbed.scenario.devices import Override
from testbed.scenario.schema import Scenario
from testbed.scenario.topology import Link

if TYPE_CHECKING:
    from testbed.dialects.diagnostics import Diagnostic
    from testbed.fabric.configs import VendorConfigs

_Resolved = tuple[int, int, int, PortQos]  # a port's rate, delay, MTU and QoS

_OF_LINKS = frozenset(Link.model_fields)
_FOLLOW_THE_SWITCH = ("flow_control", "pfc", "dscp_map", "scheduler", "classes")


class Resolver:
    """Merges once for all the ports that no override, link or vendor config tells apart."""

    def __init__(self, scenario: Scenario, cabling: Cabling, shared_buffer: bool) -> None:
        self._scenario, self._cabling, self._shared_buffer = scenario, cabling, shared_buffer
        self._is_host = cabling.hosts.__contains__
        link_layers = (extension.link_layer(scenario) for extension in fabric_hooks())
        self._link_layer = next(filter(None, link_layers), None)
        self._overrides = [Layer(own, ("overrides", p)) for p, own in scenario.overrides.items()]
        self._matched = match_overrides(scenario.overrides, cabling)
        self._device_merges: dict[object, Merge[Override]] = {}
        self._link_merges: dict[object, Merge[Link]] = {}
        self._hardware_kinds: dict[object, Hardware] = {}
        self._memories: dict[object, Memory] = {}
        self._ports: dict[object, _Resolved] = {}
        self._nics: dict[object, NicSettings] = {}
        self._dcqcn_by_default = any_model_starts_with_dcqcn(scenario)
        self._is_scheduled = any(getattr(s, "fabric", "") == "scheduled" for s in scenario.devices)
        self._vendor: VendorConfigs | None = None
        if scenario.has_vendor_text:
            from testbed.fabric import configs  # The dialects are slow to import.

            self._vendor = configs.VendorConfigs(scenario, cabling, self._merge)
        self.configs = self._vendor.by_port if self._vendor else {}
        self._is_uniform = not (self._matched or self.configs or cabling.changes)

    def port(self, index: int, end: End) -> Port:
        return Port(index, *end, *self._resolved(end))

    def switch(self, ports: tuple[Port, ...]) -> Switch:
        if self._link_layer:
            return self._link_layer.switch(ports)
        end = ports[0].end
        merge, hardware = self._merge(end), self._hardware(end)
        keys, chip = merge.keys, hardware.chip
        if chip and keys.chip:
            check_ports(merge, chip, ports)
        kind = id(hardware), *[id(port.qos) for port in ports]
        if hardware.slices > 1 or (memory := self._memories.get(kind)) is None:
            slice_of = slices_of(hardware, ports, [self._merge(port.end) for port in ports])
            memory = divide_memory(merge, hardware, self._config_pools(end), ports, slice_of)
            self._memories[kind] = memory
        name = chip.name if chip else None
        switch = Switch(end.node, ports, hardware.buffer, memory, kind=keys.fabric, chip=name)
        return replace(switch, load_balancing=keys.load_balancing, flowlet_gap_ps=keys.flowlet_gap)

    def keys_of(self, switch: Switch) -> Merge[Override]:
        return self._merge(switch.ports[0].end)

    def nic(self, port: Port, folder: Path) -> NicSettings:
        kind = self._kind(port.end), port.rate_bps
        if kind not in self._nics:
            merge = self._merge(port.end)
            keys = self._vendor.nic_keys(port.name, merge.keys) if self._vendor else merge.keys
            keys = with_model_defaults(keys, self._dcqcn_by_default)
            self._nics[kind] = nic_settings(keys, folder, merge.origin("congestion_control"))
        return self._nics[kind]

    def overridden_keys(self) -> Iterator[str]:
        """Yields a note on each key that has no effect. Every port must have been resolved."""
        is_trunk = (not {e.node, e.peer} & self._cabling.hosts for e in self._cabling.all_ends())
        if self._scenario.topology.uplink and not any(is_trunk):
            yield "topology.uplink: It has no effect, since no link joins two switches."
        if self._overrides:
            sections = [("topology", "link"), ("topology", "uplink"), ("switch",), ("nic",)]
            layers = [*sections, *(layer.name for layer in self._overrides)]
            merges: list[Merge[Any]] = [*self._link_merges.values(), *self._device_merges.values()]
            yield from overridden_keys(merges, layers)

    def diagnostics(self) -> "list[Diagnostic]":
        """Returns what there is to say of the configs. Every port must have been resolved."""
        ports = (qos for *_, qos in self._ports.values())
        return self._vendor.diagnostics(ports) if self._vendor else []

    @cached_property
    def _diameters(self) -> Diameters:
        """Is made on demand, since its cycle keeps the cabling from being freed."""
        return Diameters(self._trunk_delays)

    def _kind(self, end: End) -> object:
        """Returns a key that is the same for ports whose own settings are, the link's aside."""
        config = self.configs.get(end.name) if self.configs else None
        return self._is_host(end.node), self._matched.get(end), id(config)

    def _merge(self, end: End) -> Merge[Override]:
        return self._merge_device(self._is_host(end.node), self._matched.get(end, ()))

    def _merge_device(self, is_host: bool, matched: tuple[int, ...]) -> Merge[Override]:
        """Merges `switch` or `nic` with some overrides, but for the keys of links."""
        own = tuple(n for n in matched if self._overrides[n].section.model_fields_set - _OF_LINKS)
        if (is_host, own) not in self._device_merges:
            nic, section = self._scenario.nic, Layer(self._scenario.switch, ("switch",))
            if is_host:
                left_out = [key for key in _FOLLOW_THE_SWITCH if getattr(nic, key) is None]
                section = Layer(nic, ("nic",), left_out)
            overrides = (self._overrides[n]._replace(skipped=_OF_LINKS) for n in own)
            self._device_merges[is_host, own] = Merge(DEFAULT_KEYS, (section, *overrides))
        return self._device_merges[is_host, own]

    def _hardware(self, end: End) -> Hardware:
        """Returns that of a switch port's switch. tc can take none of it from a config."""
        merge, port = self._merge(end), self.configs.get(end.name)
        config = port.device if port and self._shared_buffer else None
        if (kind := (id(merge), id(config))) not in self._hardware_kinds:
            self._hardware_kinds[kind] = hardware_of(merge, config)
        return self._hardware_kinds[kind]

    def _latency_ps(self, end: End) -> int:
        return 0 if self._is_host(end.node) else self._hardware(end).latency_ps

    def _response_ps(self, end: End, rate: int) -> int:
        """Frames that a switch is already forwarding leave whatever the pause."""
        given = self._merge(end).keys.pause_response
        return max(standard_response_ps(rate) if given == "auto" else given, self._latency_ps(end))

    def _link(self, end: End) -> Merge[Link]:
        """Merges a link's keys. The overrides of both ends apply, but an MTU is each end's own."""
        near, far = self._matched.get(end, ()), self._matched.get(end.far, ())
        change = self._cabling.changes.get(end)
        is_trunk = not (self._is_host(end.node) or self._is_host(end.peer))
        kind = is_trunk, id(change), near, far
        if kind not in self._link_merges:
            topology = self._scenario.topology
            layers = [Layer(topology.link, ("topology", "link"))]
            if is_trunk and topology.uplink:
                layers.append(Layer(topology.uplink, ("topology", "uplink")))
            layers += [Layer(change)] if change else []
            for position in sorted({*near, *far}):
                skipped = () if position in near else ("mtu",)
                layers.append(self._overrides[position]._replace(skipped=skipped))
            self._link_merges[kind] = Merge(topology.link, layers)
        return self._link_merges[kind]

    def _resolved(self, end: End) -> _Resolved:
        kind: tuple[object, ...] = self._is_host(end.node), self._is_host(end.peer)
        if not self._is_uniform:
            kind = self._kind(end), self._kind(end.far), id(self._cabling.changes.get(end))
        if self._is_scheduled and not self._is_host(end.node):  # XOFF depends on the part's size.
            kind += (self._diameters.part_of(end.node),)
        if kind not in self._ports:
            self._ports[kind] = self._resolve(end)
        return self._ports[kind]

    def _resolve(self, end: End) -> _Resolved:
        link, mtu = self._link(end), self._mtu(end)
        rate, delay = link.keys.rate, delay_ps(link.keys)
        if "rate" not in link.keys.model_fields_set:
            configs = (self.configs.get(e.name) for e in (end, end.far))
            rate = min((c.qos.rate_bps for c in configs if c and c.qos.rate_bps), default=rate)
        if self._link_layer:
            keys, faces_host = self._switch_keys(end), self._is_host(end.peer)
            qos = self._link_layer.port_qos(self._scenario, keys, rate, faces_host)
        else:
            merge = self._merge(end)
            qos = self._ethernet_qos(end, rate, delay).changed(
                rate_bps=rate,
                mtu=mtu,
                pause_response_ps=self._response_ps(end, rate),
                latency_ps=self._latency_ps(end),
                scenario_keys=origins_of(merge) | origins_of(link),
            )
        return rate, delay, mtu, qos

    def _ethernet_qos(self, end: End, rate: int, delay: int) -> PortQos:
        merge, config = self._merge(end), self.configs.get(end.name)
        stated = self._vendor.qos(end.name, self._shared_buffer) if self._vendor else None
        if self._is_host(end.node):
            if self._is_host(end.peer):
                peer = switch_qos(self._merge_device(False, ()), None)
            else:
                peer = self._resolved(end.far)[-1]
            willing = bool(config and config.device.host.willing)
            return nic_qos(merge, self._scenario.nic, stated, peer, willing)
        hardware = self._hardware(end)
        if stated and hardware.chip and is_sonic(hardware.config):
            stated = hardware.chip.with_stock_groups(stated)
        qos = self._buffers(end, rate, delay).fill(switch_qos(merge, stated))
        for extension in fabric_hooks():
            extension.check_port(merge, qos)
        if config and not self._shared_buffer and qos.trust != "port":
            return qos.changed(default_priority=0)  # as tc gives untagged frames
        return qos

    def _switch_keys(self, end: End) -> Override:
        """Returns a port's keys. A host's port starts from those of the switch port opposite."""
        if not self._is_host(end.node):
            return self._merge(end).keys
        peer = self._scenario.switch if self._is_host(end.peer) else self._merge(end.far).keys
        own = (self._overrides[position].section for position in self._matched.get(end, ()))
        return merged(DEFAULT_KEYS, peer, *own)

    def _buffers(self, end: End, rate: int, delay: int) -> PortBuffers:
        merge, config = self._merge(end), self.configs.get(end.name)
        frame = max(self._mtu(end), self._mtu(end.far)) + ETHERNET_HEADER
        hardware, response = self._hardware(end), self._response_ps(end.far, rate)
        chip, cell = hardware.chip, hardware.cell
        required = for_any_frames = required_headroom(rate, delay, response, frame, cell)
        unusable = chip.unusable_headroom(rate, bool(hardware.headroom_pool)) if chip else 0
        if chip:
            required = chip.required_headroom(rate, delay, response, frame, cell) + unusable
        automatic = config and vendor_headroom(config, rate, frame, cell, chip)
        automatic = automatic or max(required, for_any_frames + unusable)
        if config and not self._shared_buffer and "pfc.headroom" not in merge:
            stated = (group.headroom for group in config.qos.group_buffers if group)
            automatic = next((room for room in stated if room is not None), automatic)
        loop_ps = 2 * delay + response
        if merge.keys.fabric == "scheduled" and self._is_host(end.peer):
            loop_ps += 2 * self._diameters.around(end.node)  # a credit's request and its grant
        xoff = automatic_xoff(rate, loop_ps, frame, cell)
        pools = self._config_pools(end)
        return PortBuffers(merge, hardware, pools, frame, xoff, required, automatic, unusable)

    def _config_pools(self, end: End) -> Mapping[str, Pool] | None:
        config = self.configs.get(end.name)
        return sized_pools(config.device.pools) if config and self._shared_buffer else None

    def _trunk_delays(self, switch: str) -> Iterator[tuple[str, int]]:
        for end in self._cabling.ends[switch]:
            if not self._is_host(end.peer):
                yield end.peer, delay_ps(self._link(end).keys)

    def _mtu(self, end: End) -> int:
        link = self._link(end).keys
        if "mtu" in link.model_fields_set:
            return link.mtu
        own, far = (c and c.qos.mtu for c in map(self.configs.get, (end.name, end.far.name)))
        # An end whose MTU nobody states is not at odds with the other.
        fitting = min(far, link.mtu) if far and self._is_host(end.node) else far
        return max(own or fitting or link.mtu, SMALLEST_MTU)


def delay_ps(link: Link) -> int:
    return link.delay if link.length is None else link.length * 10**9 // CABLE_METRES_PER_SECOND
