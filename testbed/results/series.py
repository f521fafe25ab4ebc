"""series.csv: a row for each group, flow or port in each interval of the run."""

import csv
import io
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice, pairwise
from operator import itemgetter

from testbed.model.series import Curve, Series
from testbed.model.units import MICROSECOND
from testbed.results.observed import Observed

_MOST_GROUPS = 32
_MOST_INTERVALS = 1024
_COLUMNS = (
    *("time_us", "interval_us", "kind", "name"),
    *("goodput_gbps", "tx_gbps", "peak_queue_bytes", "paused_share"),
)


def gbps(size: int | None, span_ps: int | None) -> float | None:
    return None if size is None or span_ps is None else round(size * 8000 / span_ps, 6)


def value_at(curve: Curve, time_ps: int) -> int:
    reached = bisect_right(curve, time_ps, key=itemgetter(0))
    return curve[reached - 1][1] if reached else 0


def series_csv(observed: Observed) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    writer.writerows(_rows(observed))
    return text.getvalue()


def _rows(observed: Observed) -> Iterator[tuple[object, ...]]:
    series = observed.measurement.series
    spans = list(pairwise((0, *(series.times_ps or _times_of_curves(series)))))
    when = [(end / MICROSECOND, (end - start) / MICROSECOND) for start, end in spans]
    for kind, name, curve in _curves(observed):
        for times, (start, end) in zip(when, spans, strict=True):
            delivered = value_at(curve, end) - value_at(curve, start)
            yield *times, kind, name, gbps(delivered, end - start), None, None, None
    for name, port in series.ports.items():
        has_queue = observed.fabric.ports[name].node in observed.fabric.switches
        sent, paused = (0, *port.tx_bytes), (0, *port.paused_ps)
        for n, (start, end) in enumerate(spans):
            rate = gbps(sent[n + 1] - sent[n], end - start)
            share = round((paused[n + 1] - paused[n]) / (end - start), 4)
            depth = port.peak_queue_bytes[n] if has_queue else None
            yield *when[n], "port", name, None, rate, depth, share


def _curves(observed: Observed) -> Iterator[tuple[str, str, Curve]]:
    series = observed.measurement.series
    for group in islice(filter(series.groups.__contains__, observed.groups), _MOST_GROUPS):
        yield "group", group, series.groups[group]
    for index in sorted(series.flows):
        flow = observed.flows[index]
        yield "flow", f"{index} {flow.src}->{flow.dst}", series.flows[index]


def _times_of_curves(series: Series) -> list[int]:
    """Where no port was sampled."""
    times = {time for curve in series.groups.values() for time, _ in curve if time}
    stride = len(times) // _MOST_INTERVALS + 1
    return sorted(times, reverse=True)[::stride][::-1]
