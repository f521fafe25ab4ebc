"""The pools and quotas that a switch chooses where its text does not say."""

import re
from collections.abc import Mapping
from dataclasses import replace

from testbed.configs.settings import ALL, Buffer, Pool, PortSettings

# Those of Cumulus Linux's qos_infra.conf.
_LOSSLESS_ALPHA, _LOSSY_ALPHA = 1.0, 8.0
_REST = "other-traffic"


def sized_pools(pools: Mapping[str, Pool]) -> dict[str, Pool]:
    """Pools without a size, and the priorities without a pool, share what the others leave."""
    shares = {n: p for n, p in pools.items() if p.direction == "ingress" and p.priorities}
    homeless = ALL.difference(*(pool.priorities for pool in shares.values()))
    sized = dict(pools) | ({_REST: Pool(None, "ingress", homeless)} if shares and homeless else {})
    left = 1 - sum(p.size for p in pools.values() if isinstance(p.size, float) and p.size < 1)
    unsized = [name for name, pool in sized.items() if pool.size is None]
    for name in unsized:
        sized[name] = replace(sized[name], size=round(max(left, 0.01) / len(unsized), 6))
    return sized


def group_buffer(port: PortSettings, pools: Mapping[str, Pool], priority: int) -> Buffer:
    """With what the text leaves to the switch filled in."""
    lossless = priority in port.lossless
    buffer = port.groups[port.group(priority)]
    if buffer is None or (lossless and not buffer.lossless):
        buffer = Buffer(lossless=lossless)
    if buffer.alpha is None and buffer.limit is None:
        buffer = replace(buffer, alpha=_LOSSLESS_ALPHA if lossless else _LOSSY_ALPHA)
    ingress = {name: pool for name, pool in pools.items() if pool.direction == "ingress"}
    if buffer.pool is not None:
        return replace(buffer, pool=buffer.pool if buffer.pool in ingress else None)
    usual = "lossless_pool|iPool0" if lossless else "lossy_pool|iPool0"
    chosen = [name for name in ingress if re.search(usual, name)]
    chosen += [name for name, pool in ingress.items() if priority in pool.priorities]
    return replace(buffer, pool=chosen[-1] if chosen else None)


def queue_buffer(port: PortSettings, pools: Mapping[str, Pool], number: int) -> Buffer | None:
    buffer = port.queues[number]
    # Once buffers are set by hand, a class that was forgotten stays in the lossy pool.
    if buffer is None and "ePool0" in pools and any(port.groups):
        buffer = Buffer("ePool0")
    known = buffer and any(n == buffer.pool and p.direction == "egress" for n, p in pools.items())
    return buffer if buffer is None or known else replace(buffer, pool=None)
