"""Tables and figures as the terminal shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from testbed.model.units import about_size

Results = Mapping[str, Any]
_MOST_ROWS = 24


def as_table(
    all_rows: Sequence[Mapping[str, str]], most: int = _MOST_ROWS, rest_in: str = "results.json"
) -> RenderableType | None:
    """Leaves out the columns in which nothing was measured."""
    rows = all_rows[:most]
    if not rows:
        return None
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    headings = dict.fromkeys(key for row in rows for key in row)
    first, *others = (key for key in headings if any(row.get(key, "-") != "-" for row in rows))
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column("\n".join(heading.rsplit(" ", 1)), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(row.get(key, "-")) for key in (first, *others)))
    more = len(all_rows) - len(rows)
    return Group(table, f"and {more:,} more in {rest_in}") if more else table


def as_number(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.4g}"


def as_size(size: int | None) -> str:
    return "-" if size is None else about_size(size)
