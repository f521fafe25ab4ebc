"""A comparison as a page."""

from collections.abc import Sequence

from testbed.report.compare.charts import Curves, charts
from testbed.report.compare.comparison import Cell, Comparison, Grid
from testbed.report.frame import page
from testbed.report.markup import Html, badge, joined, note, section, table, tag
from testbed.results.saved import Saved


def comparison_page(comparison: Comparison, runs: Sequence[Saved]) -> list[bytes]:
    labels, curves, messages = comparison.labels, [], []
    for number, (label, run) in enumerate(zip(labels, runs, strict=True)):
        with run.naming_damage():
            curves.append(Curves.of(run, label, number))
            told = [tag("li", f"{f['code']}: {f['message']}") for f in run.results["findings"]]
        if told:
            messages.append(tag("details", tag("summary", f"In {label}"), tag("ul", *told)))
    verdicts = (
        tag(
            "div",
            badge(v.word, v.tone),
            tag("p", tag("strong", label), f": {v.summary}"),
            class_="judged",
        )
        for label, v in zip(labels, comparison.verdicts, strict=True)
    )
    title, drawn = f"{labels[0]} against {', '.join(labels[1:])}", list(charts(curves))
    return page(
        title,
        tag("h1", title),
        section(
            "Verdicts", *verdicts, *(tag("p", one, class_="warn") for one in comparison.caveats())
        ),
        section(
            "Settings", _table("Setting", labels, comparison.setting_grid(), "They are the same.")
        ),
        section(
            "Findings", _table("Finding", labels, comparison.finding_grid(), "None."), *messages
        ),
        section(
            "Figures",
            note(f"Those that changed, against {labels[0]}. Green is better, and red is worse."),
            _table("Figure", labels, comparison.figure_grid(), "None can be trusted."),
        ),
        section("Charts", tag("div", *drawn, class_="columns")) if drawn else None,
        assets=["report.css"],
    )


def _table(heading: str, labels: list[str], grid: Grid, if_empty: str) -> Html:
    # As markup, a label can never be the same key as the heading.
    headings = [tag("span", label) for label in labels]
    rows = [
        {heading: tag("code", path), **dict(zip(headings, map(_cell, cells), strict=True))}
        for path, cells in grid.items()
    ]
    return table(rows, "compared") if rows else tag("p", if_empty)


def _cell(cell: Cell) -> Html:
    if cell.change:
        return joined(cell.text, " ", badge(cell.change, cell.tone))
    return tag("span", cell.text, class_="" if cell.tone == "plain" else cell.tone)
