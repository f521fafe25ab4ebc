"""What slows a job costs it time, and the finding names the cause."""

import pytest
from jobs import (
    COLLECTIVE,
    COMPUTE,
    DESIGNS,
    MIB,
    chakra,
    collective,
    job_of,
    node,
    rails,
    simulate,
    written,
)
from support import findings, report_text

TRAINING = collective(compute="500us", iterations=2)
TWO_SEGMENTS = rails(servers=4, gpus=2, servers_per_leaf=2, spines=1)


def time_of(results):
    return job_of(results)["finish_us"]


def codes(results):
    return {finding["code"] for finding in results["findings"] if finding["severity"] != "note"}


@pytest.mark.parametrize("design", DESIGNS)
def test_two_jobs_that_share_an_uplink_name_it_and_each_other(design):
    job, other = (collective(among=among) for among in (["h1", "h3"], ["h2", "h4"]))
    alone = simulate(TWO_SEGMENTS, job, design)
    both = simulate(TWO_SEGMENTS, job, design, {"other": other})
    assert "job_bottleneck" not in codes(alone)
    assert time_of(both) > 1.4 * time_of(alone)
    found = next(f for f in findings(both, "job_bottleneck") if "'job' waited" in f["message"])
    assert "of 'other'" in found["message"], report_text(both)
    assert "spine1" in found["where"][0]


def test_jobs_under_different_leaves_cost_each_other_nothing():
    job, other = (collective(among=among) for among in ("h1-h2", "h3-h4"))
    both = simulate(TWO_SEGMENTS, job, others={"other": other})
    assert time_of(both) == time_of(simulate(TWO_SEGMENTS, job))
    assert not codes(both)


def test_jobs_on_the_same_gpus_share_the_scale_up_network_fairly():
    shape, job = rails(servers=1), collective(size="256MiB")
    both = simulate(shape, job, others={"other": job})
    for group in both["groups"].values():
        assert group["finish_us"] == pytest.approx(2 * time_of(simulate(shape, job)), rel=0.02)


def test_a_slow_rank_is_named():
    fault = {"kind": "slow_rank", "at": "h2:nic1", "factor": 1.5}
    healthy, slowed = (simulate(rails(), TRAINING, faults=faults) for faults in ([], [fault]))
    assert not codes(healthy)
    assert time_of(slowed) - time_of(healthy) == pytest.approx(500, rel=0.1)
    (found,) = findings(slowed, "straggler")
    assert found["where"] == ["h2:nic1"]
    assert "Rank 5 of 'job'" in found["message"]
    assert "about 500 us" in found["message"]
    assert {one["last_to_join"] for one in job_of(slowed)["collectives"]} == {5}


def test_all_gpus_of_a_slow_server_are_named_with_their_whole_harm():
    fault = {"kind": "slow_rank", "at": "h2", "factor": 2}
    (found,) = findings(simulate(rails(), TRAINING, faults=[fault]), "straggler")
    assert sorted(found["where"]) == [f"h2:nic{n}" for n in range(4)]
    assert "held the job up for about 1000 us" in found["message"]


def test_a_slowdown_stretches_only_the_compute_within_it():
    fault = {"kind": "slow_rank", "at": "h1", "factor": 4, "start": "100us", "stop": "500us"}
    assert job_of(simulate(rails(), TRAINING, faults=[fault]))["compute_us"] == 1300


def test_a_slow_rank_without_compute_is_refused():
    with pytest.raises(Exception, match="no job computes on h1"):
        simulate(rails(), collective(), faults=[{"kind": "slow_rank", "at": "h1", "factor": 2}])


@pytest.mark.parametrize("design", ["ecmp", "scheduled", "ib"])
def test_a_slow_nic_is_named(design):
    fault = {"kind": "slow_receiver", "at": "h2:nic1", "rate": "25Gbit"}
    (found,) = findings(simulate(rails(), TRAINING, design, faults=[fault]), "job_bottleneck")
    assert found["where"] == ["leaf2:h2", "h2:nic1"]


@pytest.mark.parametrize("port", ["leaf2:h2", "leaf1:spine1"])
def test_a_slow_link_is_named(port):
    results = simulate(TWO_SEGMENTS, TRAINING, overrides={port: {"rate": "25Gbit"}})
    (found,) = findings(results, "job_bottleneck")
    assert port in found["where"]
    assert "runs at 25Gbit" in found["message"]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("start", ["0us", "600us"])
def test_a_failed_plane_leaves_half_the_bandwidth(design, start):
    shape, job = rails(gpus=2, planes=2), TRAINING | {"size": 32 * MIB}
    fault = {"kind": "link_down", "at": "plane2", "start": start, "reroute": "100us"}
    healthy, failed = (simulate(shape, job, design, faults=faults) for faults in ([], [fault]))
    assert job_of(failed)["bytes_delivered"] == job_of(healthy)["bytes_delivered"]
    last, usual = (job_of(one)["collectives"][-1]["time_us"] for one in (failed, healthy))
    assert last > 1.6 * usual
    (found,) = findings(failed, "job_bottleneck")
    assert "Plane 2 was down" in found["message"]
    assert "h1:nic1" in found["where"]


@pytest.mark.parametrize("design", ["ecmp", "ib"])
def test_a_job_returns_to_a_plane_that_comes_back(design):
    shape = rails(servers=4, gpus=2, planes=2, servers_per_leaf=2, spines=2)
    job, sections = collective(iterations=6), {"nic": {"timeout": "200us"}}
    fault = {"kind": "link_down", "at": "plane2", "start": "50us", "stop": "1ms", "reroute": "50us"}
    healthy, failed = (
        job_of(simulate(shape, job, design, faults=faults, **sections)) for faults in ([], [fault])
    )
    assert failed["bytes_delivered"] == healthy["bytes_delivered"]
    first, *_, last = (one["time_us"] for one in failed["collectives"])
    assert first > 1.6 * last
    assert last == pytest.approx(healthy["collectives"][-1]["time_us"], rel=0.05)


@pytest.mark.parametrize("design", ["ecmp", "ib"])
def test_a_rail_that_nothing_replaces_fails_the_job(design):
    fault = {"kind": "link_down", "at": "leaf2", "start": "550us"}
    sections = {"faults": [fault], "duration": "20ms", "nic": {"timeout": "200us"}}
    results = simulate(rails(), TRAINING, design, **sections)
    assert not results.passed
    assert (time_of(results), job_of(results)["busbw_gbps"]) == (None, None)
    (found,) = findings(results, "incomplete")
    assert "leaf2" in found["message"]
    assert "raise duration" not in found["message"]


def test_a_job_that_outlasts_the_run_says_where_it_was():
    results = simulate(rails(), TRAINING, duration="1ms")
    assert not results.passed
    assert job_of(results)["exposed_communication_us"] is None
    (found,) = findings(results, "incomplete")
    assert "rank 0 is in the compute" in found["message"]
    assert "raise duration" in found["message"]


def test_the_timeline_shows_who_computed_and_who_waited():
    fault = {"kind": "slow_rank", "at": "h1:nic0", "factor": 3}
    job = job_of(simulate(rails(), TRAINING, faults=[fault]))
    for rank in job["timeline"]:
        share = rank["states"].count("c") / len(rank["states"])
        assert share == pytest.approx(rank["compute_us"] / job["finish_us"], abs=0.01)
    assert [rank["compute_us"] for rank in job["timeline"]] == [3000] + [1000] * 7


def test_traffic_that_comes_later_is_not_blamed():
    shape = rails(servers=4, gpus=2, servers_per_leaf=2, spines=1)
    job, later = collective("all_to_all"), collective(start="20ms")
    (found,) = findings(simulate(shape, job, others={"later": later}), "job_bottleneck")
    assert "Packets queued at leaf" in found["message"]
    assert "later" not in found["message"]


def test_a_slow_rank_that_nothing_waits_for_is_not_blamed(tmp_path):
    file = written(tmp_path, "num_ranks 2\nrank 0 { calc 9000 }\nrank 1 { calc 1000 }")
    for factor, blamed in ((3, []), (30, [["h1:nic1"]])):
        fault = {"kind": "slow_rank", "at": "h1:nic1", "factor": factor}
        found = findings(simulate(rails(), file, faults=[fault]), "straggler")
        assert [finding["where"] for finding in found] == blamed


@pytest.mark.parametrize(("last_us", "where"), [(100, ["h1:nic2"]), (400, ["h1:nic2", "h1:nic3"])])
def test_a_rank_with_more_work_is_named_without_any_fault(tmp_path, last_us, where):
    barrier = node(1, COLLECTIVE, [0], comm_type=9)
    ranks = ([node(0, COMPUTE, us=us), barrier] for us in (100, 100, 400, last_us))
    (found,) = findings(simulate(rails(servers=1), chakra(tmp_path, *ranks)), "straggler")
    assert sorted(found["where"]) == where
    assert "about 300 us" in found["message"]


def two_planes_as_in_simai():
    inside = [[f"h{n + 1}", f"nv{n // 2}", {"rate": "800Gbit"}] for n in range(4)]
    outside = [[f"h{n + 1}", f"{plane}{n % 2}"] for n in range(4) for plane in "ab"]
    return {"links": [*inside, *outside, ["a0", "a1"], ["b0", "b1"]]}


def test_a_job_outlives_a_plane_where_each_gpu_is_a_host():
    down = [
        {"kind": "link_down", "at": f"h{n}:b{(n - 1) % 2}", "reroute": "50us"} for n in (1, 2, 3, 4)
    ]
    shape, nic = two_planes_as_in_simai(), {"timeout": "200us"}
    healthy, failed = (simulate(shape, TRAINING, faults=faults, nic=nic) for faults in ([], down))
    assert job_of(failed)["bytes_delivered"] == job_of(healthy)["bytes_delivered"]
    assert "Plane 2 was down" in findings(failed, "job_bottleneck")[0]["message"]


@pytest.mark.parametrize(("reroute", "is_advised"), [("50us", False), ("never", True)])
def test_a_failed_nvlink_ends_the_job_and_only_a_missing_reroute_is_advised(reroute, is_advised):
    down = [{"kind": "link_down", "at": "nv0", "reroute": reroute}]
    sections = {"faults": down, "duration": "20ms", "nic": {"timeout": "200us"}}
    results = simulate(two_planes_as_in_simai(), TRAINING, **sections)
    message = findings(results, "incomplete")[0]["message"]
    assert "another path" in message
    assert ("'reroute'" in message) == is_advised


def test_a_fast_switch_inside_each_server_makes_no_other_link_slow():
    """As in SimAI's topologies, where each GPU is a host and NVLink is a switch."""
    inside = [[f"h{n + 1}", f"nv{n // 2}", {"rate": "800Gbit"}] for n in range(4)]
    outside = [[f"h{n + 1}", f"leaf{n % 2}"] for n in range(4)]
    links = [*inside, *outside, ["leaf0", "leaf1", {"rate": "200Gbit"}]]
    results = simulate({"links": links}, TRAINING)
    assert not codes(results)
    assert {flow["path"][1] for flow in results["flows"] if flow["src"] == "h1"} == {"nv0"}
