"""A conclusion drawn from a run, and the codes that name them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

Severity = Literal["error", "warning", "note"]
Code = Literal[
    "buffer_overflow",
    "buffer_overcommitted",
    "capture_incomplete",
    "fabric_unused",
    "flow_control_mismatch",
    "headroom_too_small",
    "incomplete",
    "lossless_drops",
    "mtu_mismatch",
    "needless_retransmissions",
    "no_route",
    "pause_ineffective",
    "pfc_deadlock",
    "program_failed",
    "roce_on_lossy_queue",
    "trust_mismatch",
    "untrusted",
]
# Names that scenarios may already use. These cannot happen in what this release runs:
_IMPOSSIBLE = ("switchml_cross_pipe", "switchml_reserved_port")
# and these can, but nothing looks for them yet, so their count is unknown:
UNDIAGNOSED = ("ecmp_collision", "head_of_line_blocking", "pause_storm")
CODES: tuple[str, ...] = (*get_args(Code), *_IMPOSSIBLE, *UNDIAGNOSED)


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    where: list[str]
    message: str


def listed(names: Iterable[object], most: int = 4) -> str:
    """For a message: 'a, b and 3 more'."""
    words = [str(name) for name in dict.fromkeys(names)]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
