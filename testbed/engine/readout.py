"""Reads the modelled fabric's counters into a measurement."""

from dataclasses import fields
from operator import attrgetter

from testbed.core.measurement import Measurement, PortCounts, QueueCounts
from testbed.engine.host_port import HostPort
from testbed.engine.marking import ForcedMarks
from testbed.engine.network import Network
from testbed.engine.port import Lane, Port
from testbed.engine.rx_buffer import RxBuffer
from testbed.engine.switch.buffer import LosslessGroup
from testbed.engine.switch.forwarding import SwitchPort
from testbed.engine.switch.queue import Queue

# A field of `QueueCounts` is copied from the lane's attribute of that name, if it has one.
_COPIED: dict[type[Lane], list[str]] = {}
_FIELDS = [field.name for field in fields(QueueCounts) if field.name != "paused_ps"]
# A port has the sum of each, but for those that it counts by itself, and those that are no counts.
_NOT_SUMMED = {
    *("tx_bytes", "rx_bytes", "pause_tx", "pause_rx"),
    *("drops", "refusals", "pause_edges_ps", "pausing_bytes"),
}
_SUMMED = [name for name in _FIELDS if name not in _NOT_SUMMED and "peak" not in name]
_read_summed = attrgetter(*_SUMMED)
_NOTHING = _read_summed(QueueCounts())


def read_network(network: Network, measurement: Measurement) -> None:
    now, hosts = network.clock.now, network.nics.values()
    measurement.end_ps = now
    measurement.ports = {name: port_counts(port, now) for name, port in network.ports.items()}
    measurement.peak_buffer_bytes = {name: b.peak for name, b in network.buffers.items()}
    measurement.events += network.events
    measurement.packets_sent = sum(host.tx_packets for host in hosts)
    measurement.packets_delivered = sum(host.delivered for host in hosts)
    for name, switch in network.paths.items():
        switch.add_counts(name, measurement)
    measurement.packets_in_flight = sum(1 for _ in network.packets_under_way()) + sum(
        len(host.rx_buffer.packets) for host in hosts if isinstance(host.rx_buffer, RxBuffer)
    )


def port_counts(port: Port, now: int) -> PortCounts:
    counts = PortCounts(tx_bytes=port.tx_bytes, rx_bytes=port.rx_bytes, firsts_ps=port.firsts_ps)
    counts.paused_ps = port.paused_ps(now)
    counts.priorities = queues = {lane.priority: _lane_counts(lane, now) for lane in port.lanes}
    if isinstance(port, SwitchPort):
        counts.peak_queue_bytes = port.peak_depth
    elif isinstance(port, HostPort) and isinstance(port.rx_buffer, RxBuffer):
        for priority, peak in port.rx_buffer.peaks.items():
            queues[priority].peak_ingress_bytes = peak
    if isinstance(port.tap, ForcedMarks):
        for priority, marks in port.tap.by_priority.items():
            queues[priority].ecn_marks += marks
    if port.control is not None:
        port.control.add_counts(counts)
    for queue in queues.values():
        for name in _SUMMED if _read_summed(queue) != _NOTHING else ():
            if (number := getattr(queue, name)) is not None:
                setattr(counts, name, (getattr(counts, name) or 0) + number)
        for cause, number in queue.drops.items():
            counts.drops[cause] = counts.drops.get(cause, 0) + number
    return counts


def _lane_counts(lane: Lane, now: int) -> QueueCounts:
    if type(lane) not in _COPIED:
        _COPIED[type(lane)] = [name for name in _FIELDS if hasattr(lane, name)]
    counts = QueueCounts(**{name: getattr(lane, name) for name in _COPIED[type(lane)]})
    counts.paused_ps = lane.paused_ps(now)
    if isinstance(lane, Queue):
        group = lane.group
        counts.peak_queue_bytes, counts.peak_ingress_bytes = lane.peak, group.peak
        if isinstance(group, LosslessGroup):
            counts.peak_headroom_bytes = group.headroom_peak
            counts.pausing_bytes = group.pausing_bytes()
            counts.threshold_at_peak_bytes = (
                group.threshold_at_peak if group.peak else group.threshold()
            )
    return counts
