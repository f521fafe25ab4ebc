"""Finds the ports whose settings differ from those of most ports with the same role."""

from collections import Counter
from collections.abc import Callable, Iterator

from testbed.checks.layout import ANY_HOST, End, Layout
from testbed.checks.priorities import TRUSTS, compared_trust, flow_control_of
from testbed.checks.problem import Problem
from testbed.core.finding import explain
from testbed.core.qos import FLOW_CONTROL, PortQos
from testbed.core.wire import SMALLEST_MTU, roce_payload

_Aspect = tuple[str, tuple[str, ...], Callable[[PortQos], str | None]]
_ASPECTS: tuple[_Aspect, ...] = (
    ("trust_mismatch", ("trust",), lambda p: TRUSTS[compared_trust(p)] if p.has_pfc else None),
    ("flow_control_mismatch", FLOW_CONTROL, lambda port: f"has {flow_control_of(port)}"),
    ("mtu_mismatch", ("mtu",), lambda port: f"has an MTU of {port.mtu}" if port.mtu else None),
)


def odd_ports(layout: Layout) -> Iterator[Problem]:
    families: dict[tuple[object, str], list[End]] = {}
    for end in layout.ends:
        if end.role:
            family = None if end.role == ANY_HOST else end.device, end.role
            families.setdefault(family, []).append(end)
    hosts_state_mtu = any(end.device.is_host and end.settings.mtu for end in layout.ends)
    for ends in families.values():
        for code, names, describe in _ASPECTS:
            said = {end: words for end in ends if (words := describe(end.settings))}
            votes = Counter(said.values())
            if len(votes) < 2:
                continue
            model = max(said, key=lambda end: (votes[said[end]], _merit(end.settings)))
            if code == "flow_control_mismatch" and not model.settings.pfc_tx:
                continue  # The few lossless ports are not to follow the many lossy ones.
            usual = {name: getattr(model.settings, name) for name in names}
            for end in (end for end in said if said[end] != said[model]):
                wanted = end.settings.changed(**usual)
                harmless = _is_harmless(code, end.settings, wanted, hosts_state_mtu)
                # The hosts behind a port may well use the larger MTU, so it is never lowered.
                fix = None if (wanted.mtu or 0) < (end.settings.mtu or 0) else wanted
                text = explain(
                    f"it {said[end]}, unlike its neighbours: most {_plural(said[model])}",
                    "Traffic can fare differently here than on ports with the same role",
                    "Unless that is meant, set it like its neighbours"
                    if fix
                    else "Unless that is meant, raise the neighbours' MTU to match",
                )
                yield Problem(code, "warning", end, text, names, fix, harmless=harmless)


def _is_harmless(code: str, port: PortQos, usual: PortQos, mtu_known: bool) -> bool:
    """Tells whether the difference cannot matter, or another rule judges it for RoCE itself."""
    if code == "mtu_mismatch":
        payloads = {roce_payload(max(p.mtu or 0, SMALLEST_MTU)) for p in (port, usual)}
        return mtu_known or len(payloads) == 1
    return code == "flow_control_mismatch" and port.has_pfc and usual.has_pfc


def _merit(port: PortQos) -> tuple[bool, bool, int]:
    return port.trust == "dscp", bool(port.pfc_tx), port.mtu or 0


def _plural(words: str) -> str:
    return words.replace("has ", "have ").replace("trusts ", "trust ")
