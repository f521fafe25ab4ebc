"""Every release must open results that 0.1.0 wrote. Never make these samples again."""

import json
import shutil

import pytest
from support import ROOT

from testbed.api import prepare
from testbed.results.saved import load_saved

SAMPLES = ROOT / "tests/samples/format1"


def saved(backend):
    return json.loads((SAMPLES / backend / "results.json").read_text())


def holds(new, old):
    """Later releases may add keys."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(k in new and holds(new[k], v) for k, v in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old or (old, new) == ("0TB", "0B")


@pytest.fixture
def copies(tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("backend", ["sim", "kernel"])
def test_they_are_read_whole(backend):
    read = load_saved(SAMPLES / backend)
    assert holds(read.results, saved(backend))
    assert read.series() == (SAMPLES / backend / "series.csv").read_text()
    scenario = prepare(SAMPLES / backend / "results.json").loaded.scenario
    assert holds(scenario.resolved(), saved(backend)["scenario"])


@pytest.mark.usefixtures("copies")
@pytest.mark.parametrize(("backend", "verdict"), [("sim", "FAILED"), ("kernel", "PASSED")])
def test_report_shows_them(cli, tmp_path, backend, verdict):
    _, out, err = cli(
        "report", backend, "--html", "page.html", "--csv", "tables", "--junit", "junit.xml"
    )
    assert out.split()[0] == verdict, err
    assert f"{saved(backend)['totals']['packets_sent']} sent" in out
    assert "leaf1:h3" in (tmp_path / "page.html").read_text()
    assert "leaf1:h3" in (tmp_path / "tables/ports.csv").read_text()
    assert "totals.drops == 0" in (tmp_path / "junit.xml").read_text()


@pytest.mark.usefixtures("copies")
def test_run_repeats_one_and_compare_sets_it_beside_both(cli, tmp_path):
    assert cli("run", "sim/results.json", "--out", "again")[0] == 1
    again = json.loads((tmp_path / "again/results.json").read_text())
    assert again["groups"]["incast"]["bytes_delivered"] == 600_000
    status, out, err = cli("compare", "sim", "kernel", "again", "--html", "all.html")
    assert status == 0, err
    assert "traffic.incast.kind" in out
    assert "reserved" not in out  # which was spelt 0TB
    assert (tmp_path / "all.html").exists()


@pytest.mark.usefixtures("copies")
@pytest.mark.parametrize("command", [["run"], ["report"], ["compare", "kernel"]])
def test_a_newer_format_is_refused_by_name(cli, tmp_path, command):
    (tmp_path / "sim/results.json").write_text(json.dumps(saved("sim") | {"format_version": 2}))
    status, _, err = cli(*command, "sim/results.json")
    assert status == 2
    assert "is 2, and this release reads format 1" in err
