"""iperf3 through one hybrid switch, against socat relaying between two TAP devices."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial

import testbed
from benchmarks.bench import Bench, Row, Unavailable, at_least
from testbed.backends.hybrid_time_scale import MOST_GSO_SEGMENTS
from testbed.core.commands import output_of
from testbed.lab.hybrid.model import RT_PRIORITY
from testbed.linux import probes
from testbed.linux.processes import wait_until
from testbed.linux.programs.sockets import is_listening

_MTUS = (1500, 4200)
_SECONDS = 2
_LINK_GBPS = 100
_SCALES = sorted({round(10 * 1.08**step) for step in range(70)})
_HOPE = 0.85  # After an untrusted run, try from this share of the scale that it carried.
_ADDRESSES, _PORT = ("198.18.0.1", "198.18.0.2"), 5201
_DEADLINE_S = 30


def rows(bench: Bench) -> Iterator[Row]:
    if os.geteuid() or not all(map(shutil.which, ("socat", "iperf3"))):
        raise Unavailable("it needs root, socat and iperf3")
    if missing := probes.missing_for_hybrid():
        raise Unavailable(f"this kernel lacks {', '.join(missing)}")
    for mtu in _MTUS:
        ours, socat = bench.medians(partial(_fastest_trusted_gbps, mtu), partial(_socat_gbps, mtu))
        work = f"iperf3 through one `hybrid` switch, MTU {mtu}, over socat"
        yield Row(work, ours / socat, at_least(0.9), f"{ours:.2f} against {socat:.2f} Gb/s")


def _fastest_trusted_gbps(mtu: int) -> float:
    """The wall-clock goodput at the smallest time scale whose run is trusted."""
    least = 0.0
    for scale in _SCALES:
        if scale >= least:
            trusted, gbps = _run(mtu, scale)
            if trusted:
                return gbps
            least = min(_HOPE * _LINK_GBPS / max(gbps, 0.001), 4 * scale)
    raise Unavailable("no run was trusted, so the machine is too busy")


def _run(mtu: int, scale: int) -> tuple[bool, float]:
    star = {"spines": 0, "leaves": 1, "hosts_per_leaf": 2}
    scenario = {
        "time_scale": scale,
        "duration": f"{_SECONDS * 10**6 // scale}us",
        "topology": {"leaf_spine": star, "link": {"rate": f"{_LINK_GBPS}G", "mtu": mtu}},
        "traffic": {"tcp": {"kind": "iperf3", "from": "h1", "to": "h2"}},
    }
    results = testbed.run(scenario, backend="hybrid", vm="never")
    return results.passed, (results["groups"]["tcp"]["goodput_gbps"] or 0) / scale


def _socat_gbps(mtu: int) -> float:
    """As on a hybrid host, Linux sums and segments in software, after TCP has paced its bursts."""
    near, far = spaces = [f"testbed-benchmark-{os.getpid()}-{end}" for end in "ab"]
    with contextlib.ExitStack() as undo:
        for name in spaces:
            output_of(["ip", "netns", "add", name])
            undo.callback(output_of, ["ip", "netns", "delete", name])
        taps = [f"TUN,tun-type=tap,tun-name=tap{end},iff-no-pi" for end in range(2)]
        relay = undo.enter_context(_running(near, ["socat", *taps]))
        with contextlib.suppress(PermissionError):  # as urgent as the model, where that may be
            os.sched_setscheduler(relay, os.SCHED_FIFO, os.sched_param(RT_PRIORITY))
        wait_until(lambda: "tap1" in output_of(["ip", "-n", near, "link"]), _DEADLINE_S)
        output_of(["ip", "-n", near, "link", "set", "tap1", "netns", far])
        for end, (name, address) in enumerate(zip(spaces, _ADDRESSES, strict=True)):
            output_of(["ip", "-n", name, "address", "add", f"{address}/24", "dev", f"tap{end}"])
            link = [f"tap{end}", "mtu", str(mtu), "gso_max_segs", str(MOST_GSO_SEGMENTS), "up"]
            output_of(["ip", "-n", name, "link", "set", *link])
        iperf3 = ["iperf3", "-4", "--port", str(_PORT)]
        undo.enter_context(_running(near, [*iperf3, "--server", "--one-off"]))
        wait_until(lambda: is_listening(near, _PORT), _DEADLINE_S)
        options = ["--reverse", "--length", "32768", "--time", str(_SECONDS), "--json"]
        client = ["ip", "netns", "exec", far, *iperf3, "--client", _ADDRESSES[0], *options]
        return float(json.loads(output_of(client))["end"]["sum_received"]["bits_per_second"]) / 1e9


@contextlib.contextmanager
def _running(namespace: str, argv: Sequence[str]) -> Iterator[int]:
    command = ["ip", "netns", "exec", namespace, *argv]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()
