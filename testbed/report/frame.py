"""The frame of every page: one file, with its styles, scripts and data, that works offline."""

import json
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from testbed.model.errors import CannotRun
from testbed.report.markup import Html, joined, tag

PAGE_START = b'<!doctype html>\n<html lang="en" data-generator="rdma-testbed">'

_WEB = Path(__file__).with_name("web")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; script-src"


def page(
    title: str,
    *body: str | None,
    data: Mapping[str, Any] | None = None,
    assets: Sequence[str] = (),
    portable: bool = True,
) -> list[bytes]:
    """The file, in pieces. `assets` are scripts and styles in web/, which see `data` as DATA.

    A page that is not `portable` is 5 MB smaller, and finds plotly.js on this machine alone.
    """
    policy = f"{_POLICY} 'unsafe-inline'{'' if portable else ' file:'}"
    head = joined(
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", _texts(["frame.css", *assets], ".css")),
    )
    bar = tag("nav", tag("strong", "rdma-testbed"))
    start = joined(tag("head", head), Html("\n<body>"), bar, tag("main", *body))
    ours = tag("script", _texts(["frame.js", *assets], ".js"))
    return [
        PAGE_START,
        start.encode(errors="replace"),
        b'\n<script type="application/json" id="data">',
        _compact(data or {}).encode().replace(b"<", b"\\u003c"),  # so no name can end the script
        b"</script>",
        *_plotly(portable),
        f"\n{ours}</body></html>\n".encode(),
    ]


def figure(title: str, traces: Sequence[Mapping[str, Any]], layout: Mapping[str, Any]) -> Html:
    """A chart, from plotly.js's traces and layout. Each string but a `hovertemplate` stays text.

    Traces take the theme's colours in turn, or the one that their `shade` numbers.
    """
    held = _compact({"traces": traces, "layout": layout})
    return tag("figure", tag("figcaption", title), tag("div", data_figure=held))


def _compact(data: Mapping[str, Any]) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False, check_circular=False)


def _texts(names: Sequence[str], suffix: str) -> Html:
    return Html("\n".join((_WEB / n).read_text("utf-8") for n in names if n.endswith(suffix)))


def _plotly(portable: bool) -> list[bytes]:
    """The package is found, and not imported, which would take longer than a small run."""
    spec = find_spec("plotly")
    file = spec and spec.origin and Path(spec.origin).parent / "package_data" / "plotly.min.js"
    if not file or not file.is_file():
        raise CannotRun("pages are drawn with plotly, which is missing: pip install plotly")
    if portable:
        return [b"\n<script>", file.read_bytes(), b"</script>"]
    return [tag("script", src=file.as_uri()).encode()]
