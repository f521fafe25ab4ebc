"""A program's clocks are virtual, or else the run says that they were not."""

import shutil
import subprocess

import pytest
from real_programs import command, messages, on_sim, pair, printed, run_one
from support import findings, flow

import testbed
from testbed.core import commands
from testbed.core.errors import CannotRun


def test_each_wait_and_clock_of_glibc_is_virtual():
    results = run_one(command("./clocks waits"), duration="200s")
    took_ms = {name: float(ms) for name, ms in map(str.split, printed(results).splitlines())}
    assert len(took_ms) == 34, messages(results)
    assert took_ms == pytest.approx(dict.fromkeys(took_ms, 100), abs=0.005)
    assert results["run"]["trusted"], messages(results)


def test_cpu_times_count_polling_and_neither_sleeping_nor_computing():
    assert printed(run_one(command("./clocks cpu"))).splitlines() == [
        "unwaited 0",
        "thread 30 30",
        "process 60 60 60 60",
        "child 60",
        "children 90 90",
    ]


def test_a_wait_that_has_timed_out_is_not_taken_for_a_sleep():
    results = run_one(command("./clocks timer_slack"), duration="60s")
    assert printed(results).split() == ["futex", "1000.000"], messages(results)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("./clocks posix_timer", "clocks on h1 used a POSIX timer that notifies a thread"),
        ("./clocks cpu_timer", "clocks on h1 used a POSIX timer on a CPU clock"),
        ("./clocks raw_sleep", "clocks on h1 waited with a timeout that is in real time"),
        ("./clocks raw_poll", "clocks on h1 used a raw system call for a clock, a timeout"),
        ("./clocks bare_system", "used system or popen without the shim"),
    ],
)
def test_real_time_makes_the_run_untrusted(line, says):
    results = run_one(command(line))
    assert (results["run"]["trusted"], results.passed) == (False, False)
    assert says in messages(results)


@pytest.mark.parametrize("prefix", ["env -i", "env -u LD_PRELOAD", "LD_PRELOAD=libm.so.6"])
def test_a_child_with_an_environment_of_its_own_keeps_virtual_time(prefix):
    results = run_one(command(f"sh -c 'date +%s; sleep 2; {prefix} date +%s'"))
    before, after = map(int, printed(results).split())
    assert (after - before, results["run"]["trusted"]) == (2, True)


def test_a_static_child_that_waits_makes_the_run_untrusted(programs):
    source = b"#include <unistd.h>\nint main(void) { return sleep(5); }"
    subprocess.run(["cc", "-static", "-xc", "-", "-o", programs / "nap"], input=source, check=True)
    assert "(nap) ran in real time" in messages(run_one(command("env ./nap")))


@pytest.mark.parametrize(
    "line",
    [
        "sh -c './glance; true'",
        "env PATH=/nonexistent:. glance",
        "/usr/bin/python3 -c 'import subprocess; subprocess.run(\"./glance\")'",
        '/usr/bin/python3 -c \'import os; os.posix_spawn("glance", ["g"], {}); os.wait()\'',
    ],
    ids=["fork", "path", "vfork", "spawn"],
)
def test_a_static_child_that_only_reads_a_clock_makes_the_run_untrusted(line, programs):
    source = b"#include <time.h>\nint main(void) { return !time(0); }"
    argv = ["cc", "-static", "-xc", "-", "-o", programs / "glance"]
    subprocess.run(argv, input=source, check=True)
    results = run_one(command(line))
    assert f"{programs}/glance is statically linked" in messages(results)
    assert not results["run"]["trusted"]


def test_looking_for_libraries_leaves_the_run_trusted():
    results = run_one(command("sh -c '/sbin/ldconfig -p && ldd /bin/true'"))
    assert "libc.so" in printed(results)
    assert results["run"]["trusted"], messages(results)


def test_a_program_never_sees_that_it_shared_the_simulators_cpu():
    before, after = printed(run_one(command("./clocks affinity"))).split()
    assert before == after


def test_a_spin_that_counts_ends_at_the_timeout_with_its_thread_named():
    results = run_one(command("./clocks counting_spin", timeout="1s"))
    assert results["groups"]["a"]["client"]["timed_out"]
    assert "(counter) on h1 ran without ever waiting" in messages(results)


def test_a_crash_is_still_a_crash():
    assert run_one(command("./clocks crash"))["groups"]["a"]["client"]["exit_status"] == 128 + 11


def test_static_and_set_uid_programs_are_refused(tmp_path):
    source = b"int main(void) { return 0; }"
    subprocess.run(
        ["cc", "-static", "-xc", "-", "-o", tmp_path / "static"], input=source, check=True
    )
    (tmp_path / "script").write_text(f"#!{tmp_path / 'static'}\n")
    shutil.copy("/bin/true", tmp_path / "privileged")
    (tmp_path / "privileged").chmod(0o4755)
    for name, says in (
        ("static", "statically"),
        ("script", "statically"),
        ("privileged", "set-uid"),
    ):
        with pytest.raises(CannotRun, match=f"traffic.a: .* {says}"):
            run_one(command(str(tmp_path / name)))


def test_mpi_without_iproute2_is_told_to_install_it(monkeypatch):
    find = commands.find
    monkeypatch.setattr(commands, "find", lambda name: None if name == "ip" else find(name))
    with pytest.raises(CannotRun, match="install the package iproute2"):
        run_one({"kind": "mpi", "from": "all", "command": ["true"]})


def test_a_program_that_posts_no_rdma_fails_the_run():
    results = run_one(command("true"))
    assert findings(results, "fabric_unused")
    assert not results.passed


@pytest.mark.thorough
def test_data_that_goes_over_tcp_beside_rdma_makes_the_run_untrusted():
    results = run_one(command("qperf {peer} -cm1 -n 100 rc_bw tcp_bw", "qperf"))
    assert "more over TCP" in messages(results)
    assert not results["run"]["trusted"]


@pytest.mark.thorough
def test_a_program_that_paces_itself_while_it_polls_gets_its_rate():
    limit = "--rate_limit=10 --rate_limit_type=SW --burst_size=1"
    results = run_one(pair(f"ib_write_bw --report_gbits -n 30 {limit}"))
    expected = 10 * 30 / 29.2  # The last message is not followed by a gap.
    assert float(printed(results).split()[-3]) == pytest.approx(expected, rel=0.015)


def test_a_later_start_does_not_show_on_the_programs_clock():
    tool = "ib_write_bw --report_gbits -n 50"
    late = pair(tool, start="3ms", **{"from": "h3", "to": "h4"})
    results = testbed.run(on_sim({"a": pair(tool), "b": late}, 4, duration="5ms"))
    assert results.passed, messages(results)
    assert [record["start_us"] for record in results["flows"]] == [0, 3000]
    early, later = (float(printed(results, group=name).split()[-3]) for name in "ab")
    assert later == pytest.approx(early, rel=0.005)


def test_a_server_in_an_entry_of_its_own_sees_no_gap():
    tool = "ibv_rc_pingpong -g 1 -n 20"
    traffic = {"b": command(tool, **{"from": "h2"}), "a": command(f"{tool} h2", start="1us")}
    results = testbed.run(on_sim(traffic))
    assert results.passed, messages(results)
    client, server = (float(printed(results, group=name).split()[-2]) for name in "ab")
    assert server == pytest.approx(client, rel=0.05)


def test_a_program_that_outlasts_the_deadline_says_so():
    results = run_one(pair("ib_write_bw -n 5000"), duration="100us")
    assert "was still using the fabric at the deadline: raise duration" in messages(results)
    assert results["run"]["end_us"] == 100


def test_a_program_that_waits_for_ever_says_so():
    assert "waits for something that did not come" in messages(run_one(command("rping -s")))


def test_an_endless_flow_stops_on_time_beside_a_synthetic_one():
    traffic = {"a": flow(kind="rxe", stop="500us"), "b": flow(src="h3", size="10MB")}
    results = testbed.run(on_sim(traffic, 3))
    assert results.passed, messages(results)
    assert results["groups"]["a"]["goodput_gbps"] == pytest.approx(49, rel=0.05)
    assert results["groups"]["b"]["completed"] == 1
