"""ib_write_bw in virtual time, against the same program in the VM, and under an incast."""

import json
from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench, Row, Unavailable, at_least, at_most, require_vm
from benchmarks.cost import TESTBED, Cost, cost_of, median_cost
from testbed.verbs.library import shim_problem

_ON_SIM, _IN_VM, _LITTLE = 1024 << 20, 8 << 20, 320 << 10  # bytes
_SENDERS = 32


def rows(bench: Bench) -> Iterator[Row]:
    if problem := shim_problem():
        raise Unavailable(problem)
    runs = bench.alternate(
        partial(_cost, bench, "sim", 1, _ON_SIM),
        partial(_cost, bench, "sim", _SENDERS, _ON_SIM // _SENDERS),
    )
    one, incast = map(median_cost, runs)
    yield Row(
        "`ib_write_bw` moves 1 GiB on `sim`",
        one.peak_megabytes,
        at_most(300),
        "its largest process",
        "MB",
    )
    basis = f"{incast.cpu_seconds:.1f} against {one.cpu_seconds:.1f} CPU-s for 1 GiB, with start-up"
    work = f"A byte of a {_SENDERS}:1 incast of `ib_write_bw`, over one flow's"
    yield Row(work, incast.cpu_seconds / one.cpu_seconds, at_most(3), basis)
    require_vm()
    # A run that moves little takes the start-up out of a figure.
    sizes = (("sim", _ON_SIM), ("sim", _LITTLE), ("kernel", _IN_VM), ("kernel", _LITTLE))
    runs = bench.alternate(*(partial(_cost, bench, backend, 1, size) for backend, size in sizes))
    on_sim, sim_start, in_vm, vm_start = (median_cost(costs).wall_seconds for costs in runs)
    ours, vm = (_ON_SIM - _LITTLE) / (on_sim - sim_start), (_IN_VM - _LITTLE) / (in_vm - vm_start)
    basis = f"{ours / 1e6:.0f} against {vm / 1e6:.2f} MB/s"
    yield Row("`ib_write_bw` on `sim`, over `kernel` in the VM", ours / vm, at_least(300), basis)
    whole = _ON_SIM / on_sim
    yield Row("… with `sim`'s start-up alone", whole / vm, None, f"{whole / 1e6:.0f} MB/s")


def _cost(bench: Bench, backend: str, senders: int, size: int) -> Cost:
    flows = {"kind": "rxe", "from": f"h1-h{senders}", "to": f"h{senders + 1}", "size": size}
    scenario = {
        "backend": backend,
        "topology": {"leaf_spine": {"spines": 0, "leaves": 1, "hosts_per_leaf": senders + 1}},
        "duration": "1s" if backend == "sim" else "5ms",
        "traffic": {"write": flows},
        "expect": [f"groups.write.completed == {senders}", "totals.retransmitted_packets == 0"],
    }
    (bench.scratch / "write.yaml").write_text(json.dumps(scenario))
    place = ["--vm", "always"] if backend == "kernel" else []
    return cost_of(
        [*TESTBED, "run", "write.yaml", *place, "--out", "out", "--overwrite"], bench.scratch
    )
