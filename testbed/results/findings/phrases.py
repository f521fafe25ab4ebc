"""Words the lists, counts, sizes and times that findings' messages share."""

import math
from collections.abc import Iterable, Sequence

from testbed.core.crossings import Crossing
from testbed.core.flows import Flow
from testbed.core.units import MICROSECOND, MILLISECOND
from testbed.fabric.graph import Port


def listed(names: Iterable[object], most: int = 4) -> str:
    """Lists names without repeats, as in 'a, b and 3 more'."""
    words = [str(name) for name in dict.fromkeys(names)]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def flow_name(flow: Crossing | Flow) -> str:
    """Names a flow by its hosts, as in h2→h7. SwitchML's packets begin or end in the switch."""
    return f"{flow.src or 'switch'}→{flow.dst or 'switch'}"


def flows_of(crossings: Iterable[Crossing | Flow]) -> str:
    return listed(map(flow_name, crossings))


def flows_between(flows: Sequence[Flow], noun: str = "flow", which: str = "") -> str:
    """Counts flows and lists their hosts, as in '5 flows between 2 pairs of hosts (a→b ...)'."""
    pairs = dict.fromkeys(map(flow_name, flows))
    among = (
        f", between {counted(len(pairs), 'pair')} of hosts" if 1 < len(pairs) < len(flows) else ""
    )
    return f"{counted(len(flows), noun)}{which}{among} ({listed(pairs)})"


def size_setting(size: float) -> str:
    """Rounds a size up to three digits, and writes it as a scenario would."""
    step = max(10 ** (len(str(int(size))) - 3), 1000)
    rounded = math.ceil(size / step) * step
    return f"{rounded / 10**6:g}MB" if rounded >= 10**6 else f"{rounded // 1000}KB"


def link_ends(port: Port) -> str:
    """Names a link by its nodes, or by its ports where those have names or numbers."""
    is_plain = (port.label, port.peer_label) == (port.peer, port.node)
    return f"{port.node} and {port.peer}" if is_plain else f"{port.name} and {port.peer_port}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def was(number: int) -> str:
    return "was" if number == 1 else "were"


def about_time(picoseconds: float) -> str:
    if picoseconds >= 10 * MILLISECOND:
        return f"{picoseconds / MILLISECOND:.5g} ms"
    return f"{round(picoseconds / MICROSECOND, 1):g} us"
