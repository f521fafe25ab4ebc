"""Computes the results' `pauses` and `feeds`: which queues were paused, when, and why."""

import heapq
from itertools import pairwise

from testbed.core.results import FeedRecord, PauseRecord
from testbed.results.findings.evidence import Evidence, Pauses, Queue
from testbed.results.findings.pause_trees import Trees
from testbed.results.port_metrics import xoff_bytes

_MOST_TRACED = 256
_MOST_TIMED = 32
_INTERVALS = 200
_LEAST_TRACED = 0.2  # of a queue's pauses; the rest went round a cycle


def pause_records(evidence: Evidence) -> list[PauseRecord]:
    """Lists the longest-paused queues, and then any others that join them to their roots."""
    paused_ps = _paused_ps(evidence)
    queues = heapq.nlargest(_MOST_TRACED, paused_ps, key=paused_ps.__getitem__)
    trees = Trees(evidence) if _has_trees(evidence) else None
    listed, records = set(queues), list[PauseRecord]()
    for rank, queue in enumerate(queues):
        root = ahead = None
        if trees:
            roots = trees.roots(queue)
            root = next(iter(roots)) if sum(roots.values()) > _LEAST_TRACED else None
            ahead = None if root == queue[0] else trees.next_toward(queue, root)
        if ahead in paused_ps and ahead not in listed:
            listed.add(ahead)
            queues.append(ahead)
        pauses, end_ps = evidence.pauses[queue], evidence.measurement.end_ps
        records.append(
            {
                "port": queue[0],
                "priority": None if _is_global(evidence, queue) else queue[1],
                "root": root,
                "waits_for": ahead[0] if ahead else None,
                "shares": _shares(pauses, end_ps) if rank < _MOST_TIMED else None,
            }
        )
    return records


def feed_records(evidence: Evidence) -> list[FeedRecord]:
    """Gives, for each sampled egress queue, the XOFF of the ingress ports whose data it held."""
    if not _has_trees(evidence):
        return []
    return [
        _feed(evidence, name, priority, entries)
        for name in evidence.measurement.series.ports
        for priority, queue in sorted(evidence.counts(name).priorities.items())
        if queue.peak_queue_bytes
        if (entries := _data_ingresses(evidence, name, priority))
    ]


def _data_ingresses(evidence: Evidence, name: str, priority: int) -> set[str]:
    table, rows = evidence.measurement.crossings, evidence.rows_leaving(name, priority)
    return {table.ingress[row] for row in rows if evidence.row_is_data(table, row)}


def _feed(evidence: Evidence, name: str, priority: int, entries: set[str]) -> FeedRecord:
    levels, is_dynamic = [], False
    for entry in entries:
        port = evidence.fabric.ports[entry]
        limits = port.qos.thresholds_of(priority)
        level = xoff_bytes(port, priority, evidence.queue((entry, priority)))
        if limits and level is not None:
            levels.append(level)
            is_dynamic |= level != limits.xoff
    # Thresholds that move did not all stand there at once, and a lossy port is never paused.
    has_sum = len(levels) == len(entries) and not is_dynamic
    return {
        "port": name,
        "priority": priority,
        "ingresses": len(entries),
        "lossless_ingresses": len(levels),
        "dynamic": is_dynamic,
        "xoff_bytes": min(levels, default=None),
        "xoff_sum_bytes": sum(levels) if has_sum else None,
    }


def _has_trees(evidence: Evidence) -> bool:
    """InfiniBand's are in `congestion_trees`, and a scheduled fabric waits for no one uplink."""
    fabric = evidence.fabric
    is_scheduled = any(switch.scheduling for switch in fabric.switches.values())
    return not (fabric.is_infiniband or is_scheduled or evidence.measurement.doubts)


def _paused_ps(evidence: Evidence) -> dict[Queue, int]:
    """Returns each queue's paused time. Under global pause, a port's busiest stands for all."""
    lengths = {}
    for queue, pauses in evidence.pauses.items():
        if _is_global(evidence, queue):
            sent = {p: c.tx_bytes for p, c in evidence.counts(queue[0]).priorities.items()}
            if queue[1] != max(sent, key=sent.__getitem__):
                continue
        if length := pauses.total_ps:
            lengths[queue] = length
    return lengths


def _is_global(evidence: Evidence, queue: Queue) -> bool:
    return evidence.fabric.ports[queue[0]].qos.flow_control == "pause"


def _shares(pauses: Pauses, end_ps: int) -> list[float]:
    edges = (end_ps * step // _INTERVALS for step in range(_INTERVALS + 1))
    marks = pairwise((edge, pauses.until(edge)) for edge in edges)
    return [round((b - a) / max(stop - start, 1), 3) for (start, a), (stop, b) in marks]
