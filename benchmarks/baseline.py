"""The same runs here and on another installation, which `--baseline PYTHON` names."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.bench import Bench, Row, Unavailable, at_most, require_vm
from benchmarks.cost import TESTBED, cost_of, median_cost
from benchmarks.workloads import (
    MATRIX,
    ROCE,
    UET,
    scenario_of,
    simulate,
    two_tiers,
    write_permutation,
)


def permutations(bench: Bench) -> Iterator[Row]:
    for hosts, megabytes in ((1152, 2), (128, 20)):
        write_permutation(bench.scratch, hosts, megabytes * 1_000_000)
        for title, protocol in (("RoCE", ROCE), ("UET", UET)):
            scenario = scenario_of(two_tiers(hosts), protocol, file=MATRIX)
            yield from _rows(bench, f"{hosts:,} hosts, {megabytes} MB flows, {title}", scenario)


def most_hosts(bench: Bench) -> Iterator[Row]:
    traffic = {"from": "all", "pattern": "permutation", "size": "200KB"}
    scenario = scenario_of({"fat_tree": {"k": 52}}, ROCE, **traffic)
    return _rows(bench, "35,152 hosts, 200 KB flows, RoCE", scenario)


def in_the_vm(bench: Bench) -> Iterator[Row]:
    require_vm()
    words = ("run", "rxe-incast", "--vm", "always", "--out", "out", "--overwrite")
    runs = []
    for testbed in (TESTBED, _other(bench)):
        cost_of([*testbed, "doctor", "--prepare-vm"], bench.scratch)  # as scripts/setup does
        runs.append(partial(cost_of, [*testbed, *words], bench.scratch))
    ours, theirs = map(median_cost, bench.alternate(*runs))
    work = "`rxe-incast` in the VM: time over the baseline's"
    basis = f"{ours.wall_seconds:.1f} s against {theirs.wall_seconds:.1f}"
    yield Row(work, ours.wall_seconds / theirs.wall_seconds, at_most(0.6), basis)
    basis = f"{ours.cpu_seconds:.1f} CPU-s against {theirs.cpu_seconds:.1f}"
    yield Row("… CPU time", ours.cpu_seconds / theirs.cpu_seconds, None, basis)


def _other(bench: Bench) -> tuple[str, ...]:
    if bench.baseline is None:
        raise Unavailable("give --baseline PYTHON")
    # PYTHONPATH would lead it, or its worker in the VM, to this checkout.
    return "env", "-u", "PYTHONPATH", str(bench.baseline), "-m", "testbed"


def _rows(bench: Bench, work: str, scenario: dict[str, Any]) -> Iterator[Row]:
    other = _other(bench)
    run = partial(simulate, scenario, bench.scratch)
    ours, theirs = map(median_cost, bench.alternate(run, partial(run, testbed=other)))
    basis = f"{ours.cpu_seconds:.2f} CPU-s against {theirs.cpu_seconds:.2f}"
    yield Row(
        f"{work}: speed over the baseline", theirs.cpu_seconds / ours.cpu_seconds, None, basis
    )
    basis = f"the baseline takes {theirs.peak_megabytes:.0f} MB"
    yield Row("… peak memory", ours.peak_megabytes, None, basis, "MB")
