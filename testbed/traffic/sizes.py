"""Distributions of flow sizes."""

import math
import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from pathlib import Path

from testbed.model.errors import BadInput, Location, SettingError, suggest
from testbed.model.units import MAYBE_THOUSANDS, POINT_IN_NUMBER
from testbed.scenario.document import KeyPath
from testbed.scenario.shipped import shipped_distributions
from testbed.traffic.rows import Row, read_rows

_FORM = "write a size in bytes, then the share of flows up to that size"
_OTHER_UNIT = re.compile(r"(?<![a-z])([kmg]i?b(ytes)?|packets|pkts)(?![a-z])", re.I)


@dataclass(frozen=True)
class Distribution:
    """Points of the cumulative curve, from share 0 to share 1, joined by straight lines."""

    sizes: Sequence[float]
    shares: Sequence[float]

    @property
    def mean(self) -> float:
        points = pairwise(zip(self.sizes, self.shares, strict=True))
        return sum(max((a + b) / 2, 1) * (high - low) for (a, low), (b, high) in points)

    def size_at(self, share: float) -> int:
        """For a share from 0 up to, but not at, 1."""
        above = bisect_right(self.shares, share)
        low, small = self.shares[above - 1], self.sizes[above - 1]
        along = (share - low) / (self.shares[above] - low)
        return round(small + along * (self.sizes[above] - small)) or 1


def find_distribution(name: str, folder: Path, named_at: KeyPath) -> Distribution:
    """A file of that name wins over a shipped distribution."""
    file, shipped = folder / name, shipped_distributions()
    if re.fullmatch(r"[\w -]{1,64}", name) and not file.is_file():
        known = {_letters(key): path for key, path in shipped.items()}
        if _letters(name) not in known:
            hint = suggest(name, shipped)
            raise SettingError(named_at, f"'{name}' is no file, nor a shipped distribution: {hint}")
        file = known[_letters(name)]
    return _read(file, named_at)


def _letters(name: str) -> str:
    return re.sub(r"[ _-]", "", name.lower())


def _read(file: Path, named_at: KeyPath) -> Distribution:
    """A measured curve may have a row for each sample, so the rows are not kept."""
    sizes, shares = array("d", [0]), array("d", [0])
    row = doubtful = None
    has_decimals = in_percent = False
    for row in dropwhile(_is_heading_in_bytes, read_rows(file, named_at)):
        size, share = _point(row)
        # 10.000 is more likely ten thousand than ten, unless a size such as 1000.000 settles it.
        if MAYBE_THOUSANDS.fullmatch(row.cells[0]):
            doubtful = doubtful or row
        else:
            has_decimals |= "." in row.cells[0]
        if size < sizes[-1]:
            _refuse_thousands(None if has_decimals else doubtful)
            raise row.error("this size is below the one before: sort the rows by size")
        if share < shares[-1]:
            raise row.error("this share is below the one before: make the column cumulative")
        in_percent |= row.cells[1].endswith("%")
        sizes.append(size)
        shares.append(share)
    if row is None:
        raise BadInput(f"holds no sizes: on each line, {_FORM}", Location(str(file)))
    _refuse_thousands(None if has_decimals else doubtful)
    total, ends = shares[-1], (100,) if in_percent else (1, 100)
    if not any(math.isclose(total, end, rel_tol=1e-4) for end in ends):
        remedy = f"make the second column run up to {' or to '.join(map(str, ends))}"
        raise row.error(f"the shares end at {total:g}: {remedy}")
    if sizes[-1] < 1:
        raise row.error("no size reaches a byte: give the sizes in bytes")
    sizes[0] = sizes[1]  # The first point's share is all at its size.
    return Distribution(sizes, array("d", (share / total for share in shares)))


def _refuse_thousands(row: Row | None) -> None:
    if row:
        raise row.error(f"'{row.cells[0]}' {POINT_IN_NUMBER}")


def _is_heading_in_bytes(row: Row) -> bool:
    if not row.is_heading:
        return False
    if unit := _OTHER_UNIT.search(" ".join(row.cells)):
        raise row.error(f"the heading speaks of {unit[0]}: give the sizes in bytes")
    row.check_heading_in_bytes()
    return True


def _point(row: Row) -> tuple[float, float]:
    if len(row.cells) != 2:
        raise row.error(f"expected 2 columns, and found {len(row.cells)}: {_FORM}")
    size, share = row.cells
    return row.number(size, "a size in bytes"), row.number(share.removesuffix("%"), "a share")
