"""What an Ultra Ethernet flow needs of its two NICs, and its first retransmission timeout."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from testbed.core.cc_settings import DcqcnSettings
from testbed.core.errors import SettingError
from testbed.core.flows import NIC_TIMEOUT_PS, Flow
from testbed.core.units import MICROSECOND
from testbed.extensions.uet.controls import RcccSettings
from testbed.extensions.uet.model import UetDelivery
from testbed.extensions.uet.schema import Uet
from testbed.fabric.graph import Fabric, Nic, Port
from testbed.fabric.round_trip import RoundTrips
from testbed.scenario.schema import Scenario
from testbed.traffic.kinds import TrafficKind

_log = logging.getLogger(__name__)

# The UEC's htsim waits 15 us, a round trip, and six queues that each hold a round trip's bytes.
_SLACK_PS, _ROUND_TRIPS = 15 * MICROSECOND, 7


class UetTraffic(TrafficKind):
    def __init__(self, scenario: Scenario, fabric: Fabric) -> None:
        super().__init__(scenario, fabric)
        self._round_trips = RoundTrips(fabric)

    def check(self, flow: Flow, sender: Nic, receiver: Nic) -> None:
        for host in (sender, receiver):
            if (model := host.settings.model).message_rate:
                key = "message_rate" if model.name == "ideal" else f"model: {model.name}"
                raise SettingError(
                    ("traffic", flow.group, "kind"),
                    f"{host.name} has '{key}', which describes a RoCE NIC and not uet: "
                    "remove it there, or use 'kind: roce'",
                )
            if not isinstance(host.settings.congestion_control, DcqcnSettings | None):
                raise SettingError(
                    ("traffic", flow.group, "kind"),
                    f"uet runs only nscc or rccc, and {host.name} has another congestion_control: "
                    "set it to one of those, or use 'kind: roce'",
                )
        stated = (
            sender.settings.congestion_control
            or "congestion_control" in self.scenario.nic.model_fields_set
        )
        if stated and not sender.settings.uet_control:
            message = "traffic.%s: uet runs nscc, and not the congestion_control that %s is given"
            _log.warning(message, flow.group, flow.src)
        asks, grants = (
            isinstance(host.settings.uet_control, RcccSettings) for host in (sender, receiver)
        )
        if asks != grants:
            raise SettingError(
                ("traffic", flow.group),
                "under RCCC the receiver grants what the sender asks for: "
                f"set 'congestion_control: rccc' on {flow.dst if asks else flow.src} too",
            )

    def complete(self, flow: Flow, mtu: int) -> Flow:
        entry = self.scenario.traffic[flow.group]
        assert isinstance(entry, Uet)
        delivery = UetDelivery(entry.delivery == "ordered", entry.entropy, entry.entropies)
        return replace(flow, delivery=delivery)

    def timeout_ps(self, nics: Iterable[tuple[str, ...]], dscp: int) -> int:
        return max(self._timeout_between(src, dst, dscp) for src, dst in nics)

    def _timeout_between(self, src: str, dst: str, dscp: int) -> int:
        """Returns htsim's short timeout where the receiver's queue is bounded, or else RoCE's."""
        sender, receiver = self.fabric.nics[src], self.fabric.nics[dst]
        if sender.settings.timeout_ps:
            return sender.settings.timeout_ps
        priority = sender.port.qos.dscp_priorities[dscp]
        last_hop = self.fabric.opposite(receiver.port)
        is_bounded = _is_bounded(last_hop, priority)
        if priority in sender.port.qos.pfc_rx or not is_bounded:
            return NIC_TIMEOUT_PS
        return _SLACK_PS + _ROUND_TRIPS * self._round_trips.between(sender.port, receiver.port)


def _is_bounded(port: Port, priority: int) -> bool:
    return port.qos.trims or bool(port.qos.queues and port.qos.queues[priority].limit is not None)


HOOKS = {"uet": UetTraffic}
