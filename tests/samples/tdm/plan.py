"""Resolves its ports and switches."""

from dataclasses import dataclass

from testbed.extensions.tdm.schema import TdmKeys

from testbed.core.qos import ALL, BufferProfile, PortQos, PriorityGroup
from testbed.fabric.graph import Memory, Switch
from testbed.fabric.hooks import FabricHooks, LinkLayer

_BUFFER = 10**7


@dataclass(frozen=True)
class TdmQos(PortQos):
    link_layer, frame_overhead = "tdm", 100
    groups = (PriorityGroup(ALL, BufferProfile(), None, 0),)

    share: float = 1.0


def _port_qos(scenario, keys, rate, faces_host):
    share = keys.of(TdmKeys).slot_share
    return TdmQos(selected_flow_control="tdm", share=share, shape_bps=int(rate * share))


def _switch(ports):
    memory = Memory(1, _BUFFER, 0, _BUFFER, 0, 0, {}, {})
    return Switch(ports[0].node, ports, _BUFFER, memory, kind="tdm")


def _link_layer(scenario):
    return LinkLayer(_port_qos, _switch) if scenario.switch.flow_control == "tdm" else None


HOOKS = FabricHooks(link_layer=_link_layer)
