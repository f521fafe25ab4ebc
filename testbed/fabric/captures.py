"""The ports that `--pcap` names."""

from collections.abc import Sequence

from testbed.fabric.graph import Fabric
from testbed.model.errors import BadInput, Location, suggest


def capture_files(ports: Sequence[str], fabric: Fabric) -> dict[str, str]:
    """The name of each one's file, by port."""
    files = {}
    for name in [ports] if isinstance(ports, str) else ports:
        port = fabric.find_port(name)
        if port is None:
            hint = suggest(name, fabric.ports)
            raise BadInput(f"there is no such port: {hint}", Location(f"--pcap {name}"))
        if all(
            n in fabric.switches and fabric.switches[n].scheduling for n in (port.node, port.peer)
        ):
            message = "this link carries cells, and not frames: capture at a host's port"
            raise BadInput(message, Location(f"--pcap {name}"))
        files[port.name] = f"{port.node}-{port.peer}.pcap"
    return files
