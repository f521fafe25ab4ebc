"""The manual's links lead somewhere, and it names all that a scenario or a finding can."""

import re

import pytest
from support import ROOT

from testbed.checks.codes import CHECK_CODES
from testbed.results.findings.finding import CODES
from testbed.scenario.json_schema import json_schema

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_would_be_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `run`\n[a](#the-run) [b](page.md#run) [c](gone.md)\n```\n# run\n```\n")
    assert list(broken_links(page)) == ["page.md#run", "gone.md"]


def test_every_key_and_finding_is_named():
    manual = "\n".join(page.read_text() for page in PAGES)
    as_code = re.findall(r"```.*?```|`[^`\n]+`", manual, re.S)
    schema = json_schema()
    sections = (schema, *schema["$defs"].values())
    keys = {key for section in sections for key in section.get("properties", ())}
    assert {*keys, *CODES, *CHECK_CODES} - set(re.findall(r"\w+", " ".join(as_code))) == set()
