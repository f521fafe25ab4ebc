"""What a run's findings share with those of `check`: the codes, and how lines are cited."""

from typing import Literal, get_args

Code = Literal[
    "cnp_can_be_paused",
    "cnp_can_starve",
    "cnp_disabled",
    "ecn_after_pfc",
    "ect_missing",
    "flow_control_mismatch",
    "headroom_too_small",
    "mtu_mismatch",
    "needs_vlan",
    "no_ecn",
    "no_tos",
    "pause_one_way",
    "pause_with_pfc",
    "pfc_deadlock",
    "pool_oversubscribed",
    "roce_on_lossy_queue",
    "trust_mismatch",
]
CHECK_CODES: tuple[str, ...] = get_args(Code)


def cited(lines: list[str]) -> str:
    more = " and more" if len(lines) > 3 else ""
    return f" See {', '.join(lines[:3])}{more}." if lines else ""
