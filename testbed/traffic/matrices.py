"""Traffic matrices: htsim's .cm, and the flow.txt of HPCC and ConWeave."""

import logging
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import NamedTuple

from testbed.model.errors import BadInput, Location, suggest
from testbed.model.pause import PRIORITIES
from testbed.model.units import SECOND
from testbed.scenario.document import KeyPath
from testbed.traffic.rows import Row, read_rows

_log = logging.getLogger(__name__)

_FORMS = "htsim's starts with 'Nodes N', and HPCC's with the number of flows"
_MOST_HEADINGS = 10
_HTSIM_COUNTS = ("nodes", "connections", "triggers", "failures")
_HTSIM_FIELDS = ("id", "start", "size")
_TIMED = "flows cannot wait for one another, so give each a start"
_FAULTS = "use the scenario's faults"
_HTSIM_REFUSED = {
    **dict.fromkeys(("trigger", "triggers", "send_done_trigger", "recv_done_trigger"), _TIMED),
    "addon": _TIMED,
    "failure": _FAULTS,
    "failures": _FAULTS,
    "prio": "it orders a receiver's pulls, which RoCE lacks, so use an entry for each dscp",
}
_HPCC_ROW = "write 'src dst priority dport bytes start_seconds', with or without dport"


class Demand(NamedTuple):
    row: Row
    src: int
    dst: int
    size: int | None
    start_ps: int
    priority: int | None = None


def read_matrix(file: Path, named_at: KeyPath) -> tuple[int, Iterator[Demand]]:
    """How many flows the file declares, and then the flows, which are read only on demand."""
    rows, headings = read_rows(file, named_at), list[Row]()
    for row in rows:
        if row.cells[0].lower() in _HTSIM_COUNTS or "->" in row.cells[0]:
            return _htsim(row, rows)
        if len(row.cells) == 1 and not row.is_heading:
            count = row.whole(row.cells[0], "the number of flows")
            return count, _hpcc_flows(row, count, chain(headings, rows))
        if not row.is_heading:
            raise row.error(f"this does not start a traffic matrix: {_FORMS}")
        row.check_heading_in_bytes()
        headings = [*headings[-_MOST_HEADINGS:], row]
    raise BadInput(f"holds no traffic matrix: {_FORMS}", Location(str(file)))


def _htsim(first: Row, rows: Iterator[Row]) -> tuple[int, Iterator[Demand]]:
    counts: dict[str, tuple[int, Row]] = {}
    for row in chain([first], rows):
        word = row.cells[0].lower()
        if word not in _HTSIM_COUNTS:
            rows = chain([row], rows)
            break
        if len(row.cells) != 2 or word in counts:
            raise row.error(f"write '{row.cells[0]}' once, with one number")
        counts[word] = row.whole(row.cells[1], "a count"), row
        if counts[word][0]:
            _refuse_unsupported(row, row.cells[0])
    if "connections" not in counts:
        raise first.error("'Connections N' is missing: add it above the flows")
    count, declared = counts["connections"]
    nodes = counts["nodes"][0] if "nodes" in counts else None
    flows = (_htsim_flow(row, nodes) for row in rows)
    return count, _exactly(count, declared, flows)


def _htsim_flow(row: Row, nodes: int | None) -> Demand:
    cells = row.cells
    _refuse_unsupported(row, cells[0])
    src, _, dst = cells[0].partition("->")
    if not src or not dst:
        raise row.error("write a flow as 'SRC->DST start PICOSECONDS size BYTES'")
    fields = dict(zip(cells[1::2], cells[2::2], strict=False))
    for key in cells[1::2]:
        if key not in _HTSIM_FIELDS:
            _refuse_unsupported(row, key)
            raise row.error(f"'{key[:40]}' is no field of a flow: {suggest(key, _HTSIM_FIELDS)}")
    if 2 * len(fields) + 1 != len(cells) or "start" not in fields or "size" not in fields:
        raise row.error("give 'start' and 'size' once each, with a value")
    ends = row.whole(src, "a host's number"), row.whole(dst, "a host's number")
    if nodes is not None and max(ends) >= nodes:
        raise row.error(f"host {max(ends)} is beyond 'Nodes {nodes}': hosts count from 0")
    size = row.whole(fields["size"], "a size in bytes") or None  # In htsim, 0 is endless.
    return Demand(row, *ends, size, row.whole(fields["start"], "a time in picoseconds"))


def _refuse_unsupported(row: Row, word: str) -> None:
    if instead := _HTSIM_REFUSED.get(word.lower()):
        raise row.error(f"'{word}' is not supported: {instead}")


def _exactly(count: int, declared: Row, flows: Iterator[Demand]) -> Iterator[Demand]:
    found = 0
    for flow in flows:
        found += 1
        if found > count:
            raise flow.row.error(f"line {declared.line} declares only {count:,} flows: correct it")
        yield flow
    if found < count:
        raise declared.error(f"declares {count:,} flows, and {found:,} follow: correct it")


def _hpcc_flows(declared: Row, count: int, rows: Iterator[Row]) -> Iterator[Demand]:
    """HPCC stops at the count, and its own sample has spare flows and prose after that."""
    flows = filter(_is_hpcc_flow, dropwhile(_is_hpcc_heading, rows))
    first = list(islice(flows, min(count, 1)))
    counted = islice(chain(first, flows), count)
    yield from _exactly(count, declared, (_hpcc_flow(row, first[0]) for row in counted))
    if spare := sum(row.cells[0].isdecimal() for row in flows):
        message = "%s:%d: declares %d flows, so the %d after them are left out, as in HPCC"
        _log.warning(message, declared.file, declared.line, count, spare)


def _is_hpcc_flow(row: Row) -> bool:
    return row.cells[0].isdecimal() or not row.is_heading


def _is_hpcc_heading(row: Row) -> bool:
    if _is_hpcc_flow(row):
        return False
    row.check_heading_in_bytes()
    row.check_heading_in_seconds()
    return True


def _hpcc_flow(row: Row, first: Row) -> Demand:
    cells = row.cells
    if len(cells) not in (5, 6):
        raise row.error(f"expected 5 or 6 columns, and found {len(cells)}: {_HPCC_ROW}")
    if len(cells) != len(first.cells):
        raise row.error(f"has {len(cells)} columns, unlike line {first.line}: make them alike")
    if len(cells) == 6:
        row.whole(cells[3], "a port")  # It only labels the flow: RoCE has one port.
    priority, size = row.whole(cells[2], "a priority"), row.whole(cells[-2], "a size in bytes")
    if priority not in PRIORITIES:
        raise row.error(f"there is no priority {priority}: give 0 to 7 in the third column")
    if not size:
        raise row.error("this flow has no bytes: give it a size, or remove it")
    src, dst = row.whole(cells[0], "a host's number"), row.whole(cells[1], "a host's number")
    start = round(row.number(cells[-1], "a time in seconds") * SECOND)
    return Demand(row, src, dst, size, start, priority)
