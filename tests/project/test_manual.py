"""The manual's links lead somewhere, and it names all that a scenario or a finding can."""

import re

import pytest
from support import ROOT

from testbed.results.assemble import all_codes
from testbed.scenario.json_schema import json_schema

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_the_readme_leads_to_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name})" not in prose_of(readme)] == []


def test_a_broken_link_would_be_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `run`\n[a](#the-run) [b](page.md#run) [c](gone.md)\n```\n# run\n```\n")
    assert list(broken_links(page)) == ["page.md#run", "gone.md"]


def defined_keys(text):
    """A key is defined where it heads a table's row, stands in YAML, or fills a code span."""
    examples = " ".join(re.findall(r"```yaml\n(.*?)```", text, re.S))
    spans = re.findall(r"`([\w.]+)(?::[^`\n]*)?`", text)
    return {*re.findall(r"(\w+):", examples), *(key for span in spans for key in span.split("."))}


def defined_codes(text):
    """A finding is defined by a table's row that begins with its code."""
    first_cells = re.findall(r"^\| ([^|]+) \|", text, re.M)
    return set(re.findall(r"`(\w+)`", " ".join(first_cells)))


def test_every_key_is_defined():
    schema = json_schema()
    sections = (schema, *schema["$defs"].values())
    keys = {key for section in sections for key in section.get("properties", ())}
    assert keys - defined_keys(MANUAL) == set()


def test_every_finding_has_its_row():
    assert set(all_codes()) - defined_codes(MANUAL) == set()


def test_every_code_that_a_rule_writes_is_listed():
    source = "\n".join(path.read_text() for path in (ROOT / "testbed").rglob("*.py"))
    written = set(re.findall(r'\b(?:Finding|Problem|Flaw|about)\(\s*"(\w+)"', source))
    assert len(written) > 50
    assert written - set(all_codes()) == set()


def test_a_passing_mention_defines_nothing():
    text = "Run `testbed run xoff`, and see `no_ecn`.\n| `link_loss` | after `link_down` |\n"
    assert "xoff" not in defined_keys(text)
    assert defined_codes(text) == {"link_loss"}
