"""Builds the tables of the ports that had the most trouble."""

import heapq

from testbed.core.results import PortRecord, QueueRecord, Results
from testbed.report.wording import Rows, as_number, as_size

MOST_PORTS = 12

_Queue = tuple[str, str, QueueRecord]  # with its port and priority


def ports_rows(results: Results) -> Rows:
    return [
        {
            "Port": name,
            "Pri": priority,
            "Sent": as_size(queue["tx_bytes"]),
            "Drops": as_number(queue["drops"]),
            "ECN marks": as_number(
                queue["ecn_marks"] if queue["ecn_min_bytes"] is not None else None
            ),
            "Pause tx/rx": f"{queue['pause_tx']}/{queue['pause_rx']}",
            "Peak queue": as_size(queue["peak_queue_bytes"]),
            "Peak ingress": as_size(queue["peak_ingress_bytes"]),
            "XOFF": as_size(queue["xoff_bytes"]),
        }
        for name, priority, queue in worst_queues(switch_queues(results), MOST_PORTS)
    ]


def link_of(name: str, port: PortRecord) -> PortRecord:
    """Gives a record with a port's `node` and `peer`. 0.1.0 named each port node:peer."""
    if "peer" in port:
        return port
    node, peer = name.split(":")
    return {"node": node, "peer": f"{peer}:{node}", **port}


def switch_queues(results: Results) -> list[_Queue]:
    return [
        (name, priority, queue)
        for name, port in results["ports"].items()
        if link_of(name, port)["node"] in results["switches"]
        for priority, queue in port["priorities"].items()
    ]


def worst_queues(queues: list[_Queue], most: int) -> list[_Queue]:
    return heapq.nlargest(most, queues, key=_queue_trouble)


def _queue_trouble(row: _Queue) -> tuple[int, ...]:
    queue = row[2]
    deepest = max(queue["peak_queue_bytes"] or 0, queue["peak_ingress_bytes"] or 0)
    return (
        queue["watchdog_trips"],
        queue["drops"] or 0,
        queue["ecn_marks"],
        deepest,
        queue["tx_bytes"],
    )


def port_trouble(port: PortRecord) -> tuple[float, ...]:
    return (
        port["drops"] or 0,
        port["ecn_marks"],
        port["peak_queue_bytes"] or 0,
        port["paused_us"],
        port["tx_bytes"],
    )
