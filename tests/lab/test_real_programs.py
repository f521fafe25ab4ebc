"""iperf3, and the user's own commands."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import findings, flow, one_switch, report_text


def shell(script, **keys):
    return flow(kind="exec", command=["sh", "-c", script], **keys)


def output(results, group, role="client", stream="stdout"):
    return Path(results["groups"][group][role][stream]).read_text()


def test_tcp_delivers_its_size_on_its_dscp_beside_rxe_on_the_same_hosts(testbed):
    traffic = {
        "tcp": flow(kind="iperf3", size="600KB", dscp=26),
        "rdma": flow(kind="rxe", src="h2", dst="h1", stop="30us", dscp=34),
        "synthetic": flow(size="40KB", dscp=34),
    }
    results = testbed.run(one_switch(2, traffic, switch={"pfc": {"priorities": [3, 4]}}))
    assert results.passed, report_text(results)
    assert results["groups"]["tcp"]["bytes_delivered"] == 600_000
    assert 600_000 < results["ports"]["leaf1:h2"]["priorities"]["3"]["tx_bytes"] < 620_000
    assert results["groups"]["rdma"]["goodput_gbps"] > 80
    assert results["groups"]["synthetic"]["completed"] == 1


def test_a_client_and_server_talk_through_the_fabric_and_can_reach_nothing_else(testbed, tmp_path):
    talk = {
        "kind": "exec",
        "from": "h1-h2",
        "to": "h3",
        "dscp": 10,
        "server": ["sh", "-c", "echo up at {address}; exec sleep 600"],
        "ready": {"output": "up at"},
        "command": ["sh", "-c", "ping -c1 {peer} && ip route > routes-{address}; cat greeting"],
    }
    (tmp_path / "greeting").write_text("hello ${HOME} {other}")
    path = tmp_path / "talk.yaml"
    path.write_text(json.dumps(one_switch(3, {"talk": talk})))
    results = testbed.run(path)
    assert results.passed, report_text(results)
    group = results["groups"]["talk"]
    assert (group["completed"], len(group["servers"]), group["server"]["exit_status"]) == (
        2,
        1,
        None,
    )
    assert output(results, "talk").endswith("hello ${HOME} {other}")
    assert results["ports"]["leaf1:h3"]["priorities"]["1"]["tx_bytes"] == 2 * 98
    routes = [file.read_text().splitlines() for file in tmp_path.glob("routes-198.18.*")]
    assert [[line[:7] for line in lines] for lines in routes] == [["198.18."]] * 2


def test_each_way_that_a_command_can_fail_is_kept(testbed):
    traffic = {
        "status": shell("echo no luck >&2; exit 7"),
        "absent": flow(kind="exec", command=["no-such-program"]),
        "stuck": shell("sleep 600", timeout="1s"),
        "unserved": shell("true", server=["false"], ready={"port": 9}),
        "idle": shell("true", server=["sleep", "600"], src="h2", dst="h1"),
    }
    results = testbed.run(one_switch(2, traffic, duration="1s"))
    groups = results["groups"]
    assert results.exit_status == 1
    assert [groups[name]["client"]["exit_status"] for name in traffic] == [7, 127, None, None, 0]
    assert groups["stuck"]["client"]["timed_out"]
    assert groups["unserved"]["server"]["exit_status"] == 1
    assert len(findings(results, "program_failed")) == 4
    assert "status 7: no luck" in report_text(results)
    assert findings(results, "fabric_unused")[0]["where"] == ["h2"]


def test_commands_run_as_the_user_behind_sudo_who_owns_the_output(testbed, monkeypatch):
    expected = os.geteuid() or 65534
    monkeypatch.setenv("SUDO_UID", "65534")
    monkeypatch.setenv("SUDO_GID", "65534")
    # The ping stands for a daemon that announces itself on the new link.
    script = "id -u; ibv_devinfo -d {device} | grep -c PORT_ACTIVE; "
    script += "! ping -c1 -W0.1 -I {interface} 224.0.0.251 >&2"
    results = testbed.run(one_switch(2, {"who": shell(script, rdma=True, raw_sockets=True)}))
    assert "1 packets transmitted" in output(results, "who", stream="stderr")
    assert results["totals"]["packets_sent"] == 0
    assert output(results, "who").split() == [str(expected), "1"], output(
        results, "who", stream="stderr"
    )
    assert {file.stat().st_uid for file in results.directory.rglob("*")} == {expected}


def test_perftest_says_when_it_cannot_send_the_exact_size(testbed):
    results = testbed.run(one_switch(2, {"a": flow(kind="rxe", size="1KB", message="300B")}))
    assert (results.passed, results["groups"]["a"]["bytes_delivered"]) == (True, 1500)
    assert any("each flow is 1500 B" in note for note in results["run"]["approximations"])


@pytest.mark.parametrize("loses", [False, True])
def test_tcp_sends_again_for_a_loss_and_not_for_a_reader_that_is_late(testbed, loses):
    """Such a reader's ACKs wait 40 ms on the wall clock, which would set off a tail-loss probe."""
    program = [sys.executable, str(Path(__file__).with_name("late_reader.py"))]
    entry = flow(kind="exec", command=[*program, "client", "{peer}"], ready={"port": 7000})
    entry["server"] = [*program, "server", "{address}"]
    topology = {"link": {"delay": "100ns"}}
    scenario = one_switch(2, {"a": entry}, topology=topology, time_scale=2000, duration="30ms")
    if loses:
        scenario["faults"] = [{"kind": "loss", "at": "leaf1:h2", "rate": "20%"}]
    else:
        scenario["nic"] = {"timeout": "1ms"}  # so that no stall of the machine outlasts it
    results = testbed.run(scenario, backend="hybrid")
    totals = results["totals"]
    assert results["groups"]["a"]["completed"] == 1, report_text(results)
    assert (totals["drops"] > 0, totals["retransmitted_packets"] > 0) == (loses, loses)
