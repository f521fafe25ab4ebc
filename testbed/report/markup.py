"""HTML in which every string is text, unless `tag` made it."""

from collections.abc import Mapping, Sequence
from html import escape

from testbed.report.wording import Tone

_VOID = ("meta", "link")


class Html(str):
    """Markup that needs no more escaping."""


def tag(name: str, /, *children: str | None, **attributes: str) -> Html:
    """`class_` is the attribute class, and `data_x` is data-x."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
    )
    closing = "" if name in _VOID else f"{joined(*children)}</{name}>"
    return Html(f"<{name}{written}>{closing}")


def joined(*parts: str | None) -> Html:
    return Html("".join(p if isinstance(p, Html) else escape(p, False) for p in parts if p))


def section(title: str, *children: str | None) -> Html:
    """It gets a link in the page's top bar."""
    return tag("section", tag("h2", title), *children, id=title.lower().replace(" ", "-"))


def note(text: str) -> Html:
    return tag("p", text, class_="note")


def badge(word: str, tone: Tone) -> Html:
    return tag("span", word, class_=f"badge {tone}")


def table(rows: Sequence[Mapping[str, str]], class_: str = "figures") -> Html:
    """With a column for each key of any row. `figures` aligns all but the first to the right."""
    headings = dict.fromkeys(key for row in rows for key in row)
    head = tag("tr", *(tag("th", heading) for heading in headings))
    body = (tag("tr", *(tag("td", row.get(key, "-")) for key in headings)) for row in rows)
    whole = tag("table", tag("thead", head), tag("tbody", *body), class_=class_)
    return tag("div", whole, class_="scroll")
