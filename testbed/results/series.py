"""series.csv: a row for each group, flow or port in each interval of the run."""

import csv
import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from operator import itemgetter, sub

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
    """A column at a time, and each distinct number once: by rows, it outlasted a small run."""
    series = observed.measurement.series
    ends = series.times_ps or _times_of_curves(series)
    spans = _steps(ends)
    when = [f"{end / MICROSECOND},{n / MICROSECOND}" for end, n in zip(ends, spans, strict=True)]
    rate = cache(lambda size, span: str(gbps(size, span)))
    share = cache(lambda paused, span: str(round(paused / span, 4)))
    lines = [",".join(_COLUMNS)]
    for kind, name, curve in _curves(observed):
        times, values = [time for time, _ in curve], [0, *(value for _, value in curve)]
        reached = [values[bisect_right(times, end)] for end in ends]
        rates, label = map(rate, _steps(reached, value_at(curve, 0)), spans), _cells(kind, name)
        lines += [f"{at},{label},{cell},,," for at, cell in zip(when, rates, strict=True)]
    for name, port in series.ports.items():
        has_queue = observed.fabric.ports[name].node in observed.fabric.switches
        depths = port.peak_queue_bytes if has_queue else [""] * len(when)
        rates, label = map(rate, _steps(port.tx_bytes), spans), _cells("port", name)
        rows = zip(when, rates, depths, map(share, _steps(port.paused_ps), spans), strict=True)
        lines += [f"{at},{label},,{sent},{depth},{paused}" for at, sent, depth, paused in rows]
    return "\n".join([*lines, ""])


def _steps(totals: Sequence[int], start: int = 0) -> list[int]:
    return list(map(sub, totals, [start, *totals]))


def _cells(*texts: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(texts)
    return line.getvalue().removesuffix("\r\n")


def _curves(observed: Observed) -> Iterator[tuple[str, str, Curve]]:
    series = observed.measurement.series
    for group in islice(filter(series.groups.__contains__, observed.groups), _MOST_GROUPS):
        yield "group", group, series.groups[group]
    for index in sorted(series.flows):
        yield "flow", f"{index} {'->'.join(observed.flows[index].hosts)}", series.flows[index]


def _times_of_curves(series: Series) -> list[int]:
    """Where no port was sampled."""
    times = {time for curve in series.groups.values() for time, _ in curve if time}
    stride = len(times) // _MOST_INTERVALS + 1
    return sorted(times, reverse=True)[::stride][::-1]
