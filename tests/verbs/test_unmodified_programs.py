"""Debian's own RDMA programs, unmodified, over the engine."""

import contextlib
import re
import subprocess

import pytest
from real_programs import command, messages, on_sim, pair, printed, run_one
from support import findings, flow, need, report_text

import testbed
from testbed.linux.programs.outputs import perftest_result

MESSAGE, COUNT = 65536, 100
SUMS = {"kind": "mpi", "from": "all", "command": ["/usr/bin/python3", "allreduce.py", 8, 200_000]}
PERFTESTS = [
    *((verb, "") for verb in ("write", "read", "send")),
    ("write", "-R"),
    *(pytest.param(verb, "-R", marks=pytest.mark.thorough) for verb in ("read", "send")),
]
TROUBLE = {
    "loss": {"kind": "loss", "at": "leaf1:h2", "rate": "1%"},
    "storm": {"kind": "pause_storm", "at": "h2", "start": "30us", "stop": "2ms", "priority": 3},
}
CHECKED = {
    "pingpong": pair("ibv_rc_pingpong -g 1 -c -n 200"),
    "rping": command("rping -c -a {peer} -V -C 30 -S 30000", "rping -s -V -S 30000"),
    "mpi": SUMS,
}


def synthetic(verb, **keys):
    ends = {"src": "h2", "dst": "h1"} if verb == "read" else {}
    return run_one(flow(verb=verb, **ends, **keys))["groups"]["a"]


@pytest.mark.parametrize(("verb", "connection"), PERFTESTS)
def test_perftest_prints_the_bandwidth_of_synthetic_traffic(verb, connection):
    results = run_one(pair(f"ib_{verb}_bw {connection} --report_gbits -n {COUNT} -s {MESSAGE}"))
    expected = synthetic(verb, size=COUNT * MESSAGE, message=MESSAGE)["goodput_gbps"]
    assert results.passed, messages(results)
    assert perftest_result(printed(results))["BW average"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("verb", "connection"), PERFTESTS)
def test_perftest_prints_the_latency_of_synthetic_traffic(verb, connection):
    results = run_one(pair(f"ib_{verb}_lat {connection} -n 30 -s 64"))
    round_trip = synthetic(verb, size=64)["fct_us_max"]
    expected = round_trip if verb == "read" else round_trip / 2
    assert results.passed, messages(results)
    assert perftest_result(printed(results))["t_typical"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("verb", ["write", "read", "send"])
def test_under_a_nic_profile_perftest_prints_the_latency_of_synthetic_traffic(verb):
    nic = {"model": "connectx5"}
    results = run_one(pair(f"ib_{verb}_lat -n 30 -s 64"), nic=nic)
    round_trip = run_one(flow(verb=verb, size=64), nic=nic)["groups"]["a"]["fct_us_max"]
    expected = round_trip if verb == "read" else round_trip / 2
    assert round_trip == pytest.approx(4 + 4, rel=0.02)  # the NICs, and four links
    assert perftest_result(printed(results))["t_typical"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("verb", "message", "count"),
    [("write", 64, 2000), pytest.param("read", 4096, 200, marks=pytest.mark.thorough)],
)
def test_a_nic_profile_slows_a_program_as_it_does_synthetic_traffic(verb, message, count):
    traffic = flow(verb=verb, message=message, size=message * count)
    real, ideal, expected = (
        run_one(traffic | {"kind": kind}, nic={"model": model})["groups"]["a"]["goodput_gbps"]
        for kind, model in (("rxe", "connectx6dx"), ("roce", "ideal"), ("roce", "connectx6dx"))
    )
    assert real == pytest.approx(expected, rel=0.02)
    assert real < 0.98 * ideal


@pytest.mark.parametrize("line", ["ib_write_bw", "ib_send_bw -c UD"])
def test_a_program_that_posts_faster_than_any_real_nic_is_told(line):
    small = pair(f"{line} -s 64 -n 1000")
    (finding,) = findings(run_one(small), "ideal_nic")
    assert finding["where"] == ["h1"]
    assert not findings(run_one(small, nic={"message_rate": "7.1M"}), "ideal_nic")
    assert not findings(run_one(pair(f"{line} -s 2048 -n 1000")), "ideal_nic")


def test_a_latency_that_no_real_nic_has_is_told():
    test, short = flow(kind="rxe", test="latency"), {"link": {"delay": "100ns"}}
    assert findings(run_one(test, topology=short), "ideal_nic")
    assert not findings(run_one(test, topology=short, nic={"model": "e810"}), "ideal_nic")


def test_the_mark_fault_tells_a_programs_packets_from_others():
    traffic = {"a": flow(kind="rxe", size=100 * 4096, message=4096), "b": flow(size="1MB")}
    marks = [{"kind": "mark", "at": "leaf1:h2", "every": 10, "group": "a"}]
    assert testbed.run(on_sim(traffic, faults=marks))["totals"]["ecn_marks"] == 10


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("rxe-incast", None),
        ("rxe-incast", "no_flow_control"),
        ("rxe-dcqcn", None),
        pytest.param("rxe-dcqcn", "pfc_only", marks=pytest.mark.thorough),
        ("rping", None),
        pytest.param("dual-homed", None, marks=pytest.mark.thorough),
        pytest.param("perftest", None, marks=pytest.mark.thorough),
        pytest.param("perftest", "latency", marks=pytest.mark.thorough),
        ("mpi-allreduce", None),
        pytest.param("mpi-allreduce", "loss", marks=pytest.mark.thorough),
    ],
)
def test_shipped_scenarios_meet_their_expectations(name, case, as_nobody, monkeypatch):
    if not as_nobody:  # They run in the checkout.
        monkeypatch.delenv("SUDO_UID", raising=False)
    results = testbed.run(name, {"case": case}, "sim")
    assert results.passed, report_text(results)


@pytest.mark.parametrize("trouble", TROUBLE)
@pytest.mark.parametrize("program", CHECKED)
def test_checked_data_arrives_intact(program, trouble):
    results = run_one(CHECKED[program], faults=[TROUBLE[trouble]], duration="60s")
    group = results["groups"]["a"]
    assert (group["client"]["exit_status"], group["completed"]) == (0, 1), messages(results)
    assert "invalid data" not in printed(results)
    if trouble == "loss":
        assert results["totals"]["retransmitted_packets"] > 0
    else:
        assert results["ports"]["leaf1:h2"]["paused_us"] > 1900


@pytest.mark.parametrize(
    ("entry", "least_bytes"),
    [
        (command("ucx_perftest {peer} -t tag_bw -s 65536 -n 50 -w 1", "ucx_perftest"), 50 * 65536),
        (pair("fi_pingpong -p verbs -e msg -c -I 20 -S 4096"), 20 * 4096),
        (pair("fi_pingpong -p verbs -e rdm -c -I 20 -S 4096"), 20 * 4096),
        (pair("ibv_ud_pingpong -g 1 -n 20"), 20 * 1024),
        (command("udaddy -s {peer}", "udaddy"), 1000),
    ],
    ids=["ucx", "libfabric-msg", "libfabric-rdm", "datagrams", "udaddy"],
)
def test_middleware_needs_no_options_of_ours(entry, least_bytes):
    need(entry["command"][0])
    results = run_one(entry)
    assert results.passed, messages(results)
    assert results["ports"]["leaf1:h2"]["priorities"]["3"]["tx_bytes"] > least_bytes


def test_qperf_times_itself_in_virtual_time():
    entry = command("qperf {peer} -cm1 -t 1 -ub rc_bw", need("qperf"))
    results = run_one(entry, topology={"link": {"rate": "100Mbit"}})
    assert results.passed, messages(results)
    assert float(re.findall(r"([\d.]+) Mb/sec", printed(results))[0]) == pytest.approx(98, rel=0.02)


def test_pyverbs_runs_on_hosts_with_their_own_names_and_memory():
    script = "/usr/bin/python3 own_host.py {address}"
    results = run_one(command(f"{script} {{peer}}", script))
    assert printed(results).splitlines() == ["13 us", "h1 True True", "['h1']"], messages(results)
    assert printed(results, "server").splitlines() == ["hello", "h2 True True", "['h2']"]


def test_a_script_reads_the_ports_counters_in_sysfs():
    files = "/sys/class/infiniband/rxe0/ports/1/{state,hw_counters/packet_seq_err}"
    script = f"bash -c 'ib_write_bw -n 50 $TESTBED_PEER >/dev/null && cat {files}'"
    results = run_one(command(script, "ib_write_bw -n 50"), faults=[TROUBLE["loss"]])
    state, naks = printed(results).splitlines()
    assert (state, int(naks)) == ("4: ACTIVE", results["hosts"]["h1"]["packet_seq_err"])
    assert int(naks) > 0


def test_mpi_puts_a_rank_on_each_nic():
    links = [[f"h{n}:eth{m}", "leaf1"] for n in (1, 2) for m in (0, 1)]
    results = testbed.run(on_sim({"a": SUMS}) | {"topology": {"links": links}})
    assert printed(results).startswith("4 ranks"), messages(results)
    assert all(results["ports"][port]["tx_bytes"] > 800_000 for port, _ in links)


def test_a_missing_mpi_program_is_named():
    assert "missing: No such file" in messages(run_one(SUMS | {"command": ["./missing"]}))


@pytest.mark.thorough
def test_a_users_own_mpirun_needs_no_options():
    line = "mpirun --host h1,h2 /usr/bin/python3 allreduce.py 200000"
    results = run_one(command(line, to="h2"))
    assert results.passed, messages(results)
    assert results["ports"]["leaf1:h2"]["tx_bytes"] > 800_000


@pytest.mark.thorough
def test_mpi_runs_on_16_ranks():
    results = run_one(SUMS, hosts=16)
    assert results.passed, messages(results)
    assert all(results["ports"][f"leaf1:h{n}"]["tx_bytes"] > 800_000 for n in range(1, 17))


@contextlib.contextmanager
def busy_cores():
    loop = ["timeout", "600", "sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(loop) for _ in range(2)]
    try:
        yield
    finally:
        for process in loops:
            process.terminate()
            process.wait()


def incast_figures():
    results = run_one(flow(kind="rxe", src="h1-h2", dst="h3", size="1MB", verb="send"), hosts=3)
    return results["flows"], results["ports"], printed(results).splitlines()[-2]


def test_a_run_repeats_exactly():
    assert incast_figures() == incast_figures()


@pytest.mark.thorough
def test_ten_runs_agree_although_five_share_busy_cores():
    def figures():
        spinning = printed(run_one(pair("ib_write_lat -n 50"))).splitlines()[-2]
        times = [
            float(line.split()[1]) for line in printed(run_one(SUMS, hosts=4)).splitlines()[2:]
        ]
        return (incast_figures(), spinning), times

    runs = [figures() for _ in range(5)]
    with busy_cores():
        runs += [figures() for _ in range(5)]
    for exact, mpi_times in runs:
        assert exact == runs[0][0]
        assert mpi_times == pytest.approx(runs[0][1], rel=0.01)


def test_a_nic_profile_is_no_slowdown_of_a_program():
    traffic = flow(kind="rxe", message=64, size=64_000)
    assert run_one(traffic, nic={"model": "e810"})["flows"][0]["slowdown"] < 1.05
