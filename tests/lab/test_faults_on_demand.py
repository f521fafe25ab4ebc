"""`testbed fault`, the fixture's `up`, links changed by hand, and programs' timers."""

import subprocess
from pathlib import Path

import pytest
from kept import PATIENCE_S, PINGS, Shell
from support import findings, flow, need, one_switch

from testbed import BadInput
from testbed.linux import probes
from testbed.linux.processes import wait_until

TWO_SPINES = {
    "topology": {"leaf_spine": {"spines": 2, "leaves": 2, "hosts_per_leaf": 1}},
    "time_scale": 1000,
}
# A timeout of 8 is 1.05 ms, which at this scale is 134 ms: twice the 67 ms of an unscaled 14.
SLOW_LINKS = one_switch(2, {}, topology={"link": {"rate": "1Gbit"}}, time_scale=128)


def pings(lab, *options):
    """Says whether h1 reaches h2. A lost ping is not waited for long."""
    return lab.exec("h1", "ping", "-c1", "-W0.3", *options, "h2").returncode == 0


def comes_to_ping(lab, *options):
    return any(pings(lab, *options) for _ in range(20))


def drops(lab):
    return lab.status()["totals"]["drops_by_cause"]


@pytest.mark.parametrize("backend", ["hybrid", "kernel"])
def test_faults_start_and_end_on_demand_and_changes_by_hand_are_told(testbed, backend):
    with testbed.up(TWO_SPINES, backend=backend, rdma=False) as lab:
        assert comes_to_ping(lab)
        lab.fault("link_down", "h2", reroute="never")
        assert "NO-CARRIER" in lab.exec("h2", "ip", "link", "show", "{interface}").stdout
        assert (pings(lab), drops(lab)) == (False, {"link_down": 1})
        assert [fault["at"] for fault in lab.status()["faults"]] == ["h2:leaf2"]
        with pytest.raises(BadInput, match="has a link_down already"):
            lab.fault("link_down", "leaf2:h2")
        lab.fault(clear=True)
        assert "NO-CARRIER" not in lab.exec("h2", "ip", "link", "show", "{interface}").stdout
        lab.fault("loss", "leaf2:h2", rate="100%")
        assert (pings(lab), drops(lab)) == (False, {"link_down": 1, "loss": 1})

        for failed, spare in (("spine1", "spine2"), ("spine2", "spine1")):
            lab.fault(clear=True)
            lab.fault("link_down", f"leaf1:{failed}", reroute="1us")
            before = lab.status()["ports"][f"{spare}:leaf2"]["tx_bytes"]
            assert comes_to_ping(lab)
            assert lab.status()["ports"][f"{spare}:leaf2"]["tx_bytes"] > before

        lab.fault("pause_storm", "h2", priority=3)
        assert wait_until(lambda: lab.status()["ports"]["leaf2:h2"]["paused"], PATIENCE_S)
        assert not pings(lab, "-Q104")
        lab.fault(clear=True)
        assert comes_to_ping(lab, "-Q104")

        pauses = lab.status()["ports"]["leaf2:h2"]["pause_rx"]
        lab.fault("slow_receiver", "h2", rate="100Mbit", xoff="8KB")
        lab.exec("h1", "ping", "-c8", "-l8", "-s3000", "-W0.3", "-Q104", "h2")
        assert wait_until(lambda: lab.status()["ports"]["leaf2:h2"]["pause_rx"] > pauses, 30)
        lab.fault(clear=True)
        assert (comes_to_ping(lab), lab.status()["changed_by_hand"]) == (True, [])

        node, to = ("leaf1", "h1") if backend == "kernel" else ("h1", None)
        lab.exec(node, "ip", "link", "set", "{interface}", "down", to=to, root=True)
        assert not pings(lab)
        lab.exec(node, "ip", "link", "set", "{interface}", "up", to=to, root=True)
        assert comes_to_ping(lab)
        replace = ("tc", "qdisc", "replace", "dev", "{interface}", "root", "handle", "77:", "pfifo")
        assert lab.exec(node, replace, to=to, root=True).returncode == 0
        assert comes_to_ping(lab)
        changes = [change["what"] for change in lab.status()["changed_by_hand"]]
        assert changes == ["was taken down", "had its qdiscs changed"]


def test_the_command_checks_its_words_and_status_admits_a_change_by_hand(tmp_path):
    if missing := probes.missing_for_hybrid():
        pytest.skip(f"this machine lacks {', '.join(missing)} for hybrid")
    shell = Shell(tmp_path)
    shell.up(PINGS, "--no-rdma", "--vm", "never")
    try:
        for words, complaint in (
            (["loss", "h1", "rate=200%"], "fault.rate"),
            (["link_down", "h9"], "h9"),
            (["link_down", "h2", "at=h1"], "leave out at="),
            (["link_down"], "give a kind and a place"),
        ):
            status, _, said = shell.run("fault", *words)
            assert (status, complaint in said) == (2, True), said
        assert shell.output("fault", "loss", "h1", "rate=1%") == "loss at h1:leaf1 has begun\n"
        shell.output("exec", "--root", "h1", "--", "ip", "link", "set", "{interface}", "down")
        shown = shell.output("status")
        assert "Faults in force: loss at h1:leaf1." in shown
        assert "CHANGED BY HAND: h1:leaf1 was taken down" in shown
        assert shell.status()["totals"]["lossless"] is None
        assert shell.output("fault", "--clear") == "loss at h1:leaf1 has ended\n"
    finally:
        shell.output("down")


@pytest.fixture
def sender(tmp_path, monkeypatch):
    source = Path(__file__).with_name("sender.c")
    subprocess.run(
        [need("cc"), "-o", tmp_path / "sender", source, "-lrdmacm", "-libverbs"], check=True
    )
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("sender")
@pytest.mark.parametrize("backend", ["kernel", pytest.param("hybrid", marks=pytest.mark.thorough)])
def test_a_queue_pair_outlives_a_short_outage_and_gives_up_on_a_pulled_cable(testbed, backend):
    def send_after(lab, timeout, retries, **outage):
        Path("go").unlink(missing_ok=True)
        server = lab.start("h2", "./sender", "{address}")
        server.wait_for("listening")
        client = lab.start("h1", "./sender", "{address}", "{peer}", timeout, retries, to="h2")
        client.wait_for("connected")
        lab.fault("link_down", "h2", **outage)
        Path("go").touch()
        client.wait()
        server.send_signal(15)
        server.wait()
        ending, _, seconds = client.stdout.splitlines()[-1].partition(" after ")
        return ending, float(seconds) * 1000 / SLOW_LINKS["time_scale"]

    with testbed.up(SLOW_LINKS, backend=backend, rdma=True) as lab:
        for target in ("127.0.0.1", "h2"):
            refusal = lab.exec(
                "h1", "timeout", "5", "bash", "-c", f"exec 3<>/dev/tcp/{target}/6000"
            )
            assert "Connection refused" in refusal.stderr
        assert lab.exec("h1", "timeout", "1", "getent", "hosts", "nowhere").returncode == 2
        seen = lab.exec("h1", "ls", "/sys/class/infiniband", "/sys/class/net").stdout
        own = lab.status()["hosts"]["h1"]
        assert {w for w in seen.split() if w.startswith("rxe")} == {own["device"]}
        assert lab.status()["hosts"]["h2"]["interface"] not in seen

        # Unscaled, its seven tries of 8.4 ms would be over in 0.5 ms of the lab's time.
        ending, took_ms = send_after(lab, 11, 6, stop="15ms")
        assert (ending, took_ms > 8) == ("success", True)
        ending, took_ms = send_after(lab, 8, 7)
        assert ending == "transport retry counter exceeded"
        assert took_ms == pytest.approx(7 * 1.05, rel=0.2)
        assert "PORT_DOWN" in lab.exec("h2", "ibv_devinfo").stdout
        assert "PORT_ACTIVE" in lab.exec("h1", "ibv_devinfo").stdout
        lab.fault(clear=True)
        assert "PORT_ACTIVE" in lab.exec("h2", "ibv_devinfo").stdout


@pytest.mark.usefixtures("sender")
@pytest.mark.parametrize("is_scaled", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_a_run_that_cannot_give_hardwares_answer_points_to_sim(testbed, is_scaled):
    bare = [] if is_scaled else ["env", "-u", "LD_PRELOAD"]
    entry = flow(kind="exec", rdma=True, ready={"port": 7471})
    entry["server"] = [*bare, "./sender", "{address}"]
    entry["command"] = [*bare, "./sender", "{address}", "{peer}", 14, 7]
    entry["command"].append("2")  # seconds between connecting and sending
    pulled = {"kind": "link_down", "at": "h2", "start": "15ms"}
    results = testbed.run(
        SLOW_LINKS | {"traffic": {"a": entry}, "duration": "35ms", "faults": [pulled]}
    )
    [finding] = findings(results, "program_failed" if is_scaled else "unscaled_timers")
    assert "--backend sim" in finding["message"]
    assert ("gives up only after 470 ms" in finding["message"]) == is_scaled
