"""The steps in docs/extending.md are all that it takes. These tests make them in a copy."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest
from support import ROOT, flow, one_switch

PAGE = (ROOT / "docs" / "extending.md").read_text()
INCAST = one_switch(4, {"a": flow(src="h1-h3", dst="h4", size="600KB")}) | {"backend": "sim"}
CIRCUIT = one_switch(
    2,
    {"a": flow(kind="circuit", src="h1", dst="h2", size="400KB")},
    switch={"flow_control": "tdm", "slot_share": 0.5},
    backend="sim",
)


def examples(heading):
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [textwrap.dedent(code) for code in re.findall(r"```python\n(.*?) *```", section, re.S)]


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Returns a folder whose package has one more of each thing, and runs interpreted."""
    folder = tmp_path_factory.mktemp("extended")
    package = folder / "testbed"
    shutil.copytree(ROOT / "testbed", package, ignore=shutil.ignore_patterns("*.so"))

    def put_before(name, place, text):
        source = (package / name).read_text()
        assert source.count(place) == 1, (name, place)
        (package / name).write_text(source.replace(place, text + place))

    (package / "dialects/acme").mkdir()
    (package / "dialects/acme/dialect.py").write_text(examples("A vendor dialect")[0])
    acme = "from testbed.dialects.acme.dialect import ACME\n"
    put_before("dialects/registry.py", "SWITCHES = (", acme)
    put_before("dialects/registry.py", "ONYX, SONIC", "ACME, ")

    settings, algorithm = examples("A built-in congestion control")
    (package / "engine/cc/aimd.py").write_text(algorithm)
    put_before("core/cc_settings.py", "ROCE_CONTROLS = (", settings)
    put_before("core/cc_settings.py", "DcqcnSettings, TimelySettings", "AimdSettings, ")

    shutil.copytree(ROOT / "tests/samples/tdm", package / "extensions/tdm")
    put_before("extensions/__init__.py", '"infiniband", ', '"tdm", ')

    put_before("results/findings/buffers.py", "def overcommitted", examples("A finding")[0])
    line = re.search(r"Add the line `(.*?)`", PAGE)[1]
    put_before("results/findings/diagnose.py", "buffers.overcommitted:", line)

    put_before("engine/nic.py", "self.out_of_sequence = ", "self.opened = 1; ")
    put_before("core/measurement.py", '"np_cnp_sent",', '"opened", ')
    return folder


@pytest.fixture
def command(extended, tmp_path):
    def run(verb, text, *options):
        (tmp_path / "input").write_text(text if isinstance(text, str) else json.dumps(text))
        path = (tmp_path / "input").rename(tmp_path / ("sw" if isinstance(text, str) else "s.yaml"))
        argv = [sys.executable, "-m", "testbed", verb, path.name, "--json", *options]
        environment = os.environ | {"PYTHONPATH": str(extended), "PYTHONDONTWRITEBYTECODE": ""}
        done = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return json.loads(done.stdout) if done.returncode in (0, 1) else done.stderr

    return run


def codes(found):
    return {finding["code"] for finding in found["findings"]}


def test_a_dialect_is_checked_and_drives_a_run(command):
    text = "acme port 1 pfc 3\nacme port 2 pfc 3\nacme port 3 pfc 4\n"
    found = command("check", text)
    (odd,) = (f for f in found["findings"] if f["code"] == "flow_control_mismatch")
    assert found["lossless"] is False
    assert (odd["sources"], odd["mend"]) == (["sw:3"], ["acme port 3 pfc 3"])
    scenario = one_switch(3, {"a": flow(src="h3", dst="h1", size="8KB")})
    results = command("run", scenario | {"backend": "sim", "switch": {"config": {"text": text}}})
    assert "roce_on_lossy_queue" in codes(results)


def test_a_congestion_control_takes_its_keys_and_slows_the_senders(command):
    def pauses(decrease):
        nic = {"congestion_control": {"name": "aimd", "decrease": decrease}}
        switch = {"ecn": {"min": "5KB", "max": "20KB"}}
        return command("run", INCAST | {"nic": nic, "switch": switch})

    assert pauses(0.5)["totals"]["pause_frames"] == 0
    assert "give at most 0.9" in pauses(0.95)


def test_a_finding_and_a_counter_reach_the_results_and_expect(command):
    expect = ["findings.deep_queue == 1", "hosts.h1.opened == 1"]
    results = command("run", INCAST | {"switch": {"pfc": {"xoff": "400KB"}}, "expect": expect})
    assert [one["passed"] for one in results["expectations"]] == [True, True]


def test_a_link_layer_runs_with_its_own_keys_framing_fault_and_findings(command):
    slip = {"kind": "slip", "at": "h1", "stop": "1ns"}
    results = command("run", CIRCUIT | {"expect": ["findings.narrow_slot == 1"]})
    assert results["expectations"][0]["passed"]
    assert 42 < results["groups"]["a"]["goodput_gbps"] < 50 * 4096 / (4096 + 58 + 100)
    assert "switch.slot_share: It is a shaper." in results["run"]["approximations"]
    assert command("run", CIRCUIT | {"faults": [slip]})["totals"]["drops"] == 1


def test_a_link_layer_has_its_own_checks_and_no_live_lab(command):
    found = command("check", CIRCUIT, "--allow", "narrow_slot")
    assert (codes(found), found["lossless"]) == ({"narrow_slot"}, None)
    assert "speak only Ethernet" in command("run", CIRCUIT, "--backend", "hybrid")
