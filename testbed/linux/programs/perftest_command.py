"""perftest's command line for a flow, on every backend."""

from testbed.core.flows import Flow
from testbed.core.wire import ECT
from testbed.fabric.graph import Nic

_MESSAGE = 65536
_ITERATIONS = (5, 100_000_000)  # perftest's bounds
_RECEIVES = 500  # The usual 512, on 64 queue pairs, is one more than rxe's completion queue holds.


def split_evenly(size: int, largest: int, fewest: int) -> tuple[int, int]:
    """Returns a count and a piece size that make `size`, exactly if a small count allows."""
    least = max(fewest, -(-size // largest))
    count = next((n for n in range(least, min(2 * least, least + 5000)) if size % n == 0), least)
    return count, -(-size // count)


def tool(flow: Flow) -> str:
    return f"ib_{flow.verb}_{'lat' if flow.exchanges else 'bw'}"


def workload(flow: Flow) -> tuple[int, int]:
    """Returns the iterations for each queue pair, and the size of a message."""
    fewest, most = _ITERATIONS
    if flow.exchanges or flow.size is None:
        return flow.exchanges or most // flow.qps, flow.message or _MESSAGE
    share = -(-flow.size // flow.qps)
    if flow.message:
        return max(-(-share // flow.message), fewest), flow.message
    return split_evenly(share, _MESSAGE, fewest)


def rounding_note(flow: Flow) -> str | None:
    """Describes the approximation, if perftest cannot send just the flow's size."""
    count, message = workload(flow)
    whole = count * message * flow.qps
    if flow.exchanges or flow.size in (None, whole):
        return None
    return (
        f"traffic.{flow.group}.size: perftest sends five or more equal messages on each "
        f"queue pair, so each flow is {whole} B."
    )


def options(
    flow: Flow, nic: Nic, device: str, gid_index: int, qp_timeout: int, port: int
) -> list[str]:
    """Returns the options of the client or the server, whichever runs on that NIC."""
    iterations, message = workload(flow)
    values: dict[str, object] = {
        "ib-dev": device,
        "gid-index": gid_index,
        "tclass": flow.dscp << 2 | ECT * nic.settings.ect,
        "mtu": flow.payload,
        "size": message,
        "iters": iterations,
        "qp-timeout": qp_timeout,
        "port": port,
    }
    if flow.verb == "send":
        values["rx-depth"] = _RECEIVES
    if not flow.exchanges:
        values |= {"qp": flow.qps, "cq-mod": 1}
    flags = ["--CPU-freq", "--report-unsorted" if flow.exchanges else "--noPeak"]
    return [*flags, *(f"--{name}={value}" for name, value in values.items())]
