"""Renders the pages in templates/, each as one file that works offline."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import orjson

from testbed.core.errors import CannotRun

PAGE_START = b'<!doctype html>\n<html lang="en" data-generator="rdma-testbed">'

_HERE = Path(__file__).parent


class Chart(NamedTuple):
    """A chart in plotly.js's terms. Each string but a `hovertemplate` is shown as plain text.

    Traces take the theme's colours in turn, or the one that their `shade` numbers.
    """

    title: str
    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any]
    caption: str = ""


def render_page(
    template: str,
    title: str,
    *,
    source: str = "",
    data: Mapping[str, Any] | None = None,
    assets: Sequence[str] = (),
    portable: bool = True,
    **values: Any,
) -> Iterator[bytes]:
    """Returns the page in pieces. `assets` are scripts and styles in web/, which see `data`.

    A saved picture names its `source`, or else the page's title.
    A page that is not `portable` is 5 MB smaller, and finds plotly.js on this machine alone.
    """
    plotly, styles = _plotly_script(), _joined(["frame.css", *assets], ".css")
    values |= {"title": title, "source": source or title, "data": data or {}, "portable": portable}
    try:
        text = _templates().get_template(template).render(values, plotly=plotly, styles=styles)
    except jinja2.UndefinedError as error:  # Saved results may be damaged.
        raise LookupError(error.message) from None
    # As text in a template, plotly.js would double a small run's memory.
    library = _inlined(plotly) if portable else ()
    end = (
        f"\n<script>{_joined(['frame.js', 'picture.js', *assets], '.js')}</script></body></html>\n"
    )
    return chain([text.encode(errors="replace")], library, [end.encode()])


def _inlined(script: Path) -> Iterator[bytes]:
    yield b"<script>"
    with script.open("rb") as file:
        yield from iter(functools.partial(file.read, 1 << 16), b"")
    yield b"</script>"


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # A template is rendered once.
    )
    environment.policies |= {"json.dumps_function": _as_json, "json.dumps_kwargs": {}}
    return environment


def _as_json(value: object) -> str:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # It refuses a path that is not UTF-8. json is far slower.
        return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _joined(names: Sequence[str], suffix: str) -> str:
    """Joins files of web/, without their indents and the lines that are only comments."""
    texts = ((_HERE / "web" / name).read_text("utf-8") for name in names if name.endswith(suffix))
    lines = (line.lstrip() for text in texts for line in text.splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("//"))


def _plotly_script() -> Path:
    """Finds plotly.js without importing plotly, which would take longer than a small run."""
    spec = find_spec("plotly")
    file = spec and spec.origin and Path(spec.origin).parent / "package_data" / "plotly.min.js"
    if not file or not file.is_file():
        raise CannotRun("pages are drawn with plotly, which is missing: pip install plotly")
    return file
