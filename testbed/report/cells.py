"""CSV in which no name or message can become a spreadsheet's formula."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_cell(value: object) -> str:
    """Null is empty, and numbers stay numbers. Text like a formula gets an apostrophe before it."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def csv_text(rows: Sequence[Mapping[str, object]], headings: Sequence[str] = ()) -> str:
    """With a column for each key of any row, or else for each of `headings`."""
    columns = dict.fromkeys(key for row in rows for key in row) or headings
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(csv_cell, columns))
    writer.writerows([csv_cell(row.get(key)) for key in columns] for row in rows)
    return text.getvalue()
