"""Checks that headroom holds what is still on its way when a port pauses its peer."""

from collections.abc import Iterator
from dataclasses import replace

from testbed.checks.layout import Cable, Device, End, Hop, Layout
from testbed.checks.problem import Problem, harm
from testbed.core.finding import Severity, explain
from testbed.core.units import about_size, format_rate
from testbed.core.wire import bytes_in
from testbed.dialects import write
from testbed.fabric.vendor_defaults import sized_for_metres, vendor_headroom

_MLX5_CABLE_M, _MLX5_MTU, _MLX5_LOWEST_RATE = 7, 1500, 40 * 10**9
_OVERRUN = "What does not fit in the headroom is dropped, although the priority is lossless"


def of_ports(layout: Layout) -> Iterator[Problem]:
    for hop, end, cable in _pausing_hops(layout):
        if problem := _too_small(hop, end, cable) or _sized_for_less(hop, end, cable):
            yield problem


def of_shared_pools(layout: Layout) -> Iterator[Problem]:
    """Checks a shared headroom pool against an incast from all the ports that draw on it."""
    by_device: dict[Device, dict[End, Cable]] = {}
    for hop, end, cable in _pausing_hops(layout):
        if hop.certain and end.device.headroom_pool:
            by_device.setdefault(end.device, {})[end] = cable
    for device, cables in by_device.items():
        pool, senders = device.headroom_pool or 0, _incast_on_one_slice(device, cables)
        needed = sum(cable.arriving for cable in senders)
        if pool >= needed:
            continue
        surely = sum(c.frame + (0 if c.assumed else _surely_arriving(c)) for c in senders)
        severity: Severity = "error" if pool < surely else "warning"
        each = f" in each of {device.slices} slices" * (device.slices > 1)
        end, size = next(iter(cables)), _whole_kib(needed) * device.slices
        text = explain(
            f"its shared headroom pool has {about_size(pool)}{each}, but up to "
            f"{about_size(needed)} can arrive if {len(senders)} of its ports pause at once",
            _OVERRUN,
            f"Raise the headroom pool to {about_size(size)}",
        )
        problem = Problem("headroom_too_small", severity, end, text, of_device=True)
        if device.config and "headroom_pool" not in end.settings.scenario_keys:
            fix = tuple(write.change_headroom_pool(device.config, size))
            yield replace(
                problem, commands=fix, lines=(device.config.pool_origins.get("headroom"),)
            )
        else:
            yield replace(problem, commands=(f"--set switch.headroom_pool={size // 1024}KiB",))


def _incast_on_one_slice(device: Device, cables: dict[End, Cable]) -> list[Cable]:
    """Returns the senders of the incast that asks most of one slice's headroom pool."""
    ends = sorted(cables, key=lambda end: cables[end].arriving, reverse=True)
    if cables[ends[0]].exact:  # A scenario says which ports receive RoCE, and their slices.
        numbers = [device.slice_of.get(end.name, 0) for end in ends]
    else:  # In a text, one of them is the incast's target.
        ends = ends[:-1] or ends
        rates = [cables[end].rate_bps for end in ends]
        numbers = device.chip.fill_slices(rates, device.slices) if device.chip else [0] * len(ends)
    slices: dict[int, list[Cable]] = {}
    for end, number in zip(ends, numbers, strict=True):
        slices.setdefault(number, []).append(cables[end])
    return max(slices.values(), key=lambda senders: sum(cable.arriving for cable in senders))


def of_nics(layout: Layout) -> Iterator[Problem]:
    """Checks the headroom of NICs in a config. A scenario's modelled NICs never run short."""
    for hop in layout.data:
        end, cable = hop.out, hop.cable
        if not (end and end.marking and cable and end.device.host.vendor == "mlx5"):
            continue
        if hop.sent_on in end.settings.pfc_tx and cable.is_stated:
            yield from _mlx5_headroom(end, cable, harm(hop))


def _mlx5_headroom(end: End, cable: Cable, worst: Severity) -> Iterator[Problem]:
    port = end.settings
    told = _MLX5_CABLE_M if port.cable_m is None else port.cable_m
    # calculate_xoff, in Linux's drivers/net/ethernet/mellanox/mlx5/core/en/port_buffer.c
    gbps = max(cable.rate_bps, _MLX5_LOWEST_RATE) / 10**9
    reserved = int((301 + 2.16 * told) * gbps + 2.72 * (port.mtu or _MLX5_MTU))
    metres, needed = cable.metres, cable.headroom
    if told >= metres or reserved >= needed:
        return
    in_cable = bytes_in(2 * cable.delay_ps, cable.rate_bps)
    text = explain(
        f"its headroom of {about_size(reserved)} is sized for {told} m, but up to "
        f"{about_size(needed)} can arrive after it pauses {metres} m at "
        f"{format_rate(cable.rate_bps)}",
        _OVERRUN,
        f"Set the NIC's cable length to {metres} m",
    )
    severity = worst if reserved < in_cable else "warning"
    wanted = port.changed(cable_m=metres)
    yield Problem("headroom_too_small", severity, end, text, ("cable_m",), wanted)


def assumptions(layout: Layout) -> list[str]:
    """Says what the headroom was judged for, where neither the text nor an option states it."""
    chips = dict.fromkeys(end.device.chip for end in layout.ends)
    found = {f"Buffers are counted as on a {chip.name}.": None for chip in chips if chip}
    for hop, end, cable in _pausing_hops(layout):
        metres = _automatic_for(end, cable, hop.arrives_on)
        if metres is not None and "--cable" in cable.assumed:
            most = _shortest_default(end) or metres
            found[f"Cables are taken to be at most {most} m long: --cable gives another."] = None
        elif metres is None and cable.assumed and _stated_headroom(end, hop.arrives_on):
            found[f"Headroom is judged for {_described(cable)}."] = None
    return list(found)


def _pausing_hops(layout: Layout) -> Iterator[tuple[Hop, End, Cable]]:
    for hop in layout.data:
        if hop.is_back_to_back:  # `of_nics` judges a NIC's headroom.
            continue
        if hop.into and hop.cable and hop.arrives_on in hop.into.settings.pfc_tx:
            yield hop, hop.into, hop.cable


def _too_small(hop: Hop, end: End, cable: Cable) -> Problem | None:
    port, priority = end.settings, hop.arrives_on
    number, metres = port.group_number(priority), _automatic_for(end, cable, priority)
    headroom = _stated_headroom(end, priority) if metres is None else _automatic(end, cable)
    chip, has_pool = cable.chip, bool(end.device.headroom_pool)
    unusable = chip.unusable_headroom(cable.rate_bps, has_pool) if chip else 0
    needed = cable.headroom + unusable
    if headroom is None or headroom >= needed:
        return None
    is_sure = headroom - unusable < _surely_arriving(cable) and not cable.assumed
    origin = "" if metres is None else f", which the switch sizes for {metres} m"
    cause = (
        f"priority {priority} has {about_size(headroom)} of headroom{origin}, but up to "
        f"{about_size(needed)} can arrive after a pause on {_described(cable)}."
    )
    if chip and needed > cable.arriving:
        cause = (
            f"priority {priority} has {about_size(headroom)} of headroom{origin}, but a "
            f"{chip.name} needs {about_size(needed)} on {_described(cable)}. In full frames, up to "
            f"{about_size(cable.arriving)} can arrive after a pause."
        )
    buffer, wanted = port.group_buffers[number], port.changed(cable_m=cable.metres)
    advice = f"Set the port's cable length to {cable.metres} m"
    if buffer and metres is None:
        advice = f"Raise the headroom of priority {priority} to {about_size(_whole_kib(needed))}"
        larger = replace(buffer, headroom=_whole_kib(needed))
        # A NIC's headroom is set through its cable length.
        wanted = (wanted if end.device.is_host else port).with_items(
            "group_buffers", [number], larger
        )
    blame = (f"group_buffers.{number}", *(() if metres is None else ("cable_m",)))
    severity = harm(hop) if is_sure else "warning"
    text = explain(cause, _OVERRUN, advice)
    return Problem("headroom_too_small", severity, end, text, blame, wanted)


def _sized_for_less(hop: Hop, end: End, cable: Cable) -> Problem | None:
    """Warns of a longer cable than the switch expects, since its margin is only an estimate."""
    metres, length = _automatic_for(end, cable, hop.arrives_on), cable.metres
    if metres is None or end.config is None:
        return None
    if (shortest := _shortest_default(end)) and length > shortest:
        text = explain(
            "the text has no CABLE_LENGTH for it, so its headroom may be sized for as little as "
            f"{shortest} m, and the cable is {length} m long",
            _OVERRUN,
            "Give the switch's buffer tables too, with CABLE_LENGTH",
        )
        return Problem("headroom_too_small", "warning", end, text)
    # A scenario's delay also stands for the transceivers, so the default's margin may cover it.
    if length <= metres or (cable.exact and end.config.qos.cable_m is None):
        return None
    cause = f"its headroom is sized for {metres} m, but the cable is {length} m long"
    text = explain(cause, _OVERRUN, f"Set the port's cable length to {length} m")
    wanted = end.settings.changed(cable_m=length)
    return Problem("headroom_too_small", "warning", end, text, ("cable_m",), wanted)


def _automatic_for(end: End, cable: Cable, priority: int) -> int | None:
    """Returns the length that the switch sizes the headroom for, or None if it is set by hand."""
    if end.config is None:
        return None
    stated = end.config.qos
    buffer = stated.group_buffers[stated.group_number(priority)]
    set_in_text = buffer is not None and buffer.headroom is not None
    limits = end.settings.thresholds
    is_shared = limits and limits.shares_headroom  # Its figure is then that of all its groups.
    is_by_key = _stated_headroom(end, priority) not in (None, _automatic(end, cable))
    if set_in_text or is_by_key or is_shared:
        return None
    return sized_for_metres(end.config)


def _automatic(end: End, cable: Cable) -> int | None:
    if end.config is None:
        return None
    return vendor_headroom(end.config, cable.rate_bps, cable.frame, cable.cell, cable.chip)


def _stated_headroom(end: End, priority: int) -> int | None:
    buffer = end.settings.group_buffers[end.settings.group_number(priority)]
    return buffer.headroom if buffer else None


def _shortest_default(end: End) -> int | None:
    """Returns the least that the switch may size for, if the config leaves it a choice."""
    config = end.config
    return config.device.shortest_cable_m if config and config.qos.cable_m is None else None


def _surely_arriving(cable: Cable) -> int:
    """Returns the least that arrives, since real peers answer sooner than the standard allows."""
    return bytes_in(2 * cable.delay_ps + cable.response_ps * cable.exact, cable.rate_bps)


def _whole_kib(size: int) -> int:
    return -(-size // 1024) * 1024


def _described(cable: Cable) -> str:
    assumed = f" ({cable.assumed} assumed)" if cable.assumed else ""
    return f"{cable.metres} m at {format_rate(cable.rate_bps)}{assumed}"
