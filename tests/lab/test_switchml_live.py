"""Real UDP workers, through the modelled SwitchML switch."""

from pathlib import Path

from support import findings, report_text

LOSS = [{"kind": "loss", "at": port, "rate": 0.05} for port in ("h1", "leaf1:h2")]
WORKER = ["{python}", "{shipped}/switchml_worker.py", "--switch", "{switch}", "--rank", "{rank}"]
WORKER += ["--workers", "{workers}", "--size", "{size}", "--timeout", 0.4]


def printed(results):
    assert results["run"]["trusted"], report_text(results)
    return [Path(client["stdout"]).read_text() for client in results["groups"]["job"]["clients"]]


def test_the_shipped_workers_get_every_sum(testbed):
    results = testbed.run("switchml-live")
    assert [text.splitlines()[0] for text in printed(results)] == ["wrong_elements 0"] * 3
    assert results["groups"]["job"]["passes_by_name"]["harvest3"] >= 128
    assert results.passed, report_text(results)


def test_they_recover_from_loss(testbed):
    job = {"kind": "switchml", "from": "all", "size": "16KiB", "command": WORKER}
    results = testbed.run("switchml-live", {"traffic.job": job, "faults": LOSS, "expect": []})
    assert all("wrong_elements 0\n" in text for text in printed(results))
    assert results["groups"]["job"]["results_resent"] > 0
    assert results.passed, report_text(results)


def test_they_see_the_wrong_sums_of_the_shipped_map(testbed):
    results = testbed.run("switchml-live", {"switch.switchml.passes": "shipped"})
    assert all(f"wrong_elements {128 * 32}\n" in text for text in printed(results))
    assert findings(results, "switchml_wrong_pipe")
    assert "{python}" not in findings(results, "program_failed")[0]["message"]


def test_packets_that_do_not_fit_the_job_are_dropped_and_named(testbed):
    results = testbed.run("switchml-live", {"traffic.job.command": [*WORKER, "--patience", 0.3]})
    assert set(results["totals"]["drops_by_cause"]) == {"malformed"}, report_text(results)
    assert "1024 B payloads" in findings(results, "switchml_malformed")[0]["message"]
