"""The same permutation on sim and on htsim."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Row, Unavailable, at_least, at_most
from benchmarks.cost import Cost, cost_of, median_cost
from benchmarks.workloads import (
    MATRIX,
    ROCE,
    UET,
    scenario_of,
    simulate,
    two_tiers,
    write_permutation,
)

_ROCE_OPTIONS = ("-mtu", "4096", "-strat", "ecmp_host", "-paths", "1", "-q", "1000")
_PROTOCOLS = (
    ("RoCE with PFC", ROCE, "htsim_roce", _ROCE_OPTIONS),
    ("UET with NSCC", UET, "htsim_uec", ("-sender_cc_only",)),
)
_SIZES = ((1152, 2, 5.0), (128, 20, 2.4))  # hosts, megabytes a flow, and the goal
_MEMORY_HOSTS = 1152
_MICROSECONDS_A_MEGABYTE = 1500  # htsim's deadline, some 18 times what a flow alone needs


def rows(bench: Bench) -> Iterator[Row]:
    if bench.htsim is None:
        raise Unavailable("give --htsim DIR")
    for hosts, megabytes, goal in _SIZES:
        write_permutation(bench.scratch, hosts, megabytes * 1_000_000)
        end = str(megabytes * _MICROSECONDS_A_MEGABYTE)
        common = ("-nodes", str(hosts), "-tiers", "2", "-tm", MATRIX, "-end", end)
        for title, protocol, program, options in _PROTOCOLS:
            if not (path := bench.htsim.resolve() / program).is_file():
                raise Unavailable(f"{bench.htsim} has no {program}")
            scenario = scenario_of(two_tiers(hosts), protocol, file=MATRIX)
            samples = bench.alternate(
                partial(simulate, scenario, bench.scratch),
                partial(_htsim, [path, *common, *options], bench.scratch, hosts),
            )
            ours, theirs = map(median_cost, samples)
            work = f"{hosts:,} hosts, {megabytes} MB flows, {title}"
            basis = f"{ours.cpu_seconds:.2f} CPU-s against {theirs.cpu_seconds:.2f}"
            ratio = theirs.cpu_seconds / ours.cpu_seconds
            yield Row(f"{work}: speed over `{program}`", ratio, at_least(goal), basis)
            if hosts == _MEMORY_HOSTS:
                basis = f"`{program}` takes {theirs.peak_megabytes:.0f} MB"
                yield Row("… peak memory", ours.peak_megabytes, at_most(130), basis, "MB")


def _htsim(argv: list[Path | str], folder: Path, flows: int) -> Cost:
    cost = cost_of(argv, folder)
    finished = set(
        re.findall(rb"^Flow (\S+).* finished at", (folder / "output.txt").read_bytes(), re.M)
    )
    if len(finished) != flows:
        raise RuntimeError(f"{argv[0]} finished {len(finished)} of {flows} flows")
    return cost
