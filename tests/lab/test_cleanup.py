"""However a run ends, the machine is left as it was found."""

import json
import re

import pytest
from support import assert_partial


@pytest.fixture
def drill(on_lab_machine, tmp_path):
    def run(name, backend="kernel"):
        report = json.loads(on_lab_machine("drill.py", name, tmp_path, backend))
        logs = "\n".join(file.read_text() for file in tmp_path.glob("*.log"))
        assert report.pop("changed") == [], logs
        assert report.pop("kernel_trouble") == []
        return report

    return run


@pytest.mark.thorough
def test_a_pass_and_a_failure_at_the_same_time(drill, tmp_path):
    assert drill("two_at_once") == {"overlapped": True, "statuses": [0, 1]}
    for name in ("pass", "fail"):
        results = json.loads((tmp_path / name / "results.json").read_text())
        assert (results["run"]["in_vm"], results["groups"]["a"]["completed"]) == (False, 2)
        assert results["hosts"]["h3"]["rcvd_pkts"] == 50


def test_a_paused_lab_has_no_way_out_and_ctrl_c_keeps_its_partial_results(drill, tmp_path):
    assert drill("ctrl_c") == {"status": 130, "ways_out": []}
    results = assert_partial(tmp_path / "run")
    assert results["totals"]["pause_frames"] > 0
    commands = re.sub(r"#.*", "", (tmp_path / "run/tc.txt").read_text())
    assert "qdisc" in commands
    assert not re.search(r"leaf1|\bh1\b|rdma|daemon", commands)


@pytest.mark.thorough
def test_kill_9_of_the_command_while_a_port_is_paused(drill):
    assert drill("kill_the_command") == {"status": -9, "clean": 0}


@pytest.mark.thorough
def test_kill_9_of_the_pause_agent_is_a_clear_error(drill):
    report = drill("kill_the_agent")
    assert report["status"] == 3
    assert re.search(r"error: the pause agent \(process \d+\) died", report["said"])


@pytest.mark.parametrize("backend", ["kernel", "hybrid"])
def test_clean_spares_a_live_lab_and_removes_a_killed_one_without_its_scenario(drill, backend):
    everything = [
        "journals",
        "links",
        "namespaces",
        "processes",
        "rdma",
        "routes",
        "rules",
        "sysctls",
        "temporary",
    ]
    report = drill("kill_everything", backend)
    assert report == {"live_lab_spared": True, "left": everything, "clean": 0}
