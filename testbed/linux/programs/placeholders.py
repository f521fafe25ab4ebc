"""What `{address}` and the like stand for in a user's command."""

import re
import sys
from collections.abc import Mapping

from testbed.linux import rxe
from testbed.linux.lab import Lab
from testbed.model.wire import ECT
from testbed.scenario.shipped import shipped_programs


def installed() -> dict[str, object]:
    return {"python": sys.executable, "shipped": shipped_programs()}


def of_host(
    lab: Lab, host: str, peer: str | None, dscp: int, rdma: bool, timeout_ps: int
) -> dict[str, object]:
    port = lab.fabric.hosts[host].port
    values: dict[str, object] = {
        "address": lab.addresses[host],
        "peer": lab.addresses[peer or host],
        "interface": lab.veth(port),
        "gateway_mac": lab.fabric.opposite(port).mac.hex(":"),
        "tos": dscp << 2 | (ECT if rdma else 0),
        **installed(),
    }
    if rdma:
        values |= {"device": lab.rdma_device(host), "gid_index": rxe.gid_index(lab, host)}
        values["qp_timeout"] = rxe.qp_timeout(lab, timeout_ps)
    return values


def filled(word: str, values: Mapping[str, object]) -> str:
    """Other braces are the program's own business."""
    return re.sub(r"{(\w+)}", lambda m: str(values.get(m[1], m[0])), word)
