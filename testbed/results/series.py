"""Plans what a run samples over time, and writes the samples as series.csv."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, repeat
from operator import itemgetter, sub

from testbed.core.errors import SettingError
from testbed.core.series import MOST_GROUPS, Curve, Sampling, Series
from testbed.core.units import MICROSECOND, format_time
from testbed.fabric.graph import Fabric
from testbed.results.findings.evidence import Evidence
from testbed.scenario.schema import Scenario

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


def series_csv(evidence: Evidence) -> str:
    """Returns the text of series.csv. No name can hold a character that needs quotes."""
    series = evidence.measurement.series
    ends = series.times_ps or _times_of_curves(series)
    spans = _steps(ends)
    # Each distinct number is formatted once, or this would take longer than a small run.
    when = [f"{end / MICROSECOND},{spans[n] / MICROSECOND}" for n, end in enumerate(ends)]
    rate = cache(lambda size, span: str(gbps(size, span)))
    share = cache(lambda paused, span: str(round(paused / span, 4)))
    lines, blank = [",".join(_COLUMNS)], repeat("")

    def add(kind: str, name: str, *columns: Iterable[str]) -> None:
        lines.extend(map(",".join, zip(when, repeat(f"{kind},{name}"), *columns, strict=False)))

    for kind, name, curve in _curves(evidence):
        times, values = [time for time, _ in curve], [0, *(value for _, value in curve)]
        reached = [values[bisect_right(times, end)] for end in ends]
        goodput = map(rate, _steps(reached, value_at(curve, 0)), spans)
        add(kind, name, goodput, blank, blank, blank)
    for name, port in series.ports.items():
        has_queue = evidence.fabric.ports[name].node in evidence.fabric.switches
        sent = map(rate, _steps(port.tx_bytes), spans)
        paused = map(share, _steps(port.paused_ps), spans)
        peaks = map(str, port.peak_queue_bytes) if has_queue else blank
        add("port", name, blank, sent, peaks, paused)
    return "\n".join(lines) + "\n"


def _steps(totals: Sequence[int], start: int = 0) -> list[int]:
    return list(map(sub, totals, [start, *totals]))


def _curves(evidence: Evidence) -> Iterator[tuple[str, str, Curve]]:
    series = evidence.measurement.series
    for group in islice(filter(series.groups.__contains__, evidence.groups), MOST_GROUPS):
        yield "group", group, series.groups[group]
    for index in sorted(series.flows):
        yield "flow", f"{index} {'->'.join(evidence.flows[index].hosts)}", series.flows[index]


def _times_of_curves(series: Series) -> list[int]:
    """Chooses the ends of the intervals from the groups' curves, for when no port was sampled."""
    times = {time for curve in series.groups.values() for time, _ in curve if time}
    stride = len(times) // _MOST_INTERVALS + 1
    return sorted(times, reverse=True)[::stride][::-1]


def plan_sampling(scenario: Scenario, fabric: Fabric) -> Sampling:
    """Turns the scenario's `measure` into what a backend must sample."""
    measure, ports = scenario.measure, []
    for index, name in enumerate(measure.ports):
        port = fabric.find_port(name)
        if port is None:
            raise SettingError(("measure", "ports", index), fabric.why_no_port(name))
        ports.append(port.name)
    for name, (_, end) in measure.windows.items():
        if end > scenario.duration:
            message = f"ends after the deadline ({format_time(scenario.duration)}): raise duration"
            raise SettingError(("measure", "windows", name), message)
    edges = sorted({edge for window in measure.windows.values() for edge in window})
    return Sampling(measure.interval, tuple(ports), tuple(edges))
