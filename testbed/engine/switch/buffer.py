"""Admission: who may hold how much of a switch's memory.

An ingress priority group that is lossy drops beyond its quota, and a lossless one pauses.
"""

import math
from typing import Any

from testbed.core.qos import BufferProfile, PriorityGroup
from testbed.core.units import NEVER
from testbed.engine.packet import BufferOwner
from testbed.engine.pausing import pausing_of
from testbed.engine.port import Port
from testbed.fabric.graph import Switch


class Pool:
    def __init__(self, size: int) -> None:
        self.free = size


class Slice:
    """The part of a switch's memory that some of its ports fill. Ingress pools draw on `shared`."""

    def __init__(self, plan: Switch, buffer: "Buffer", number: int) -> None:
        memory = plan.memory
        self.buffer, self.number = buffer, number
        self.shared, self.headroom = Pool(memory.shared), Pool(memory.headroom)
        self.lossy_share = Pool(memory.lossy_share)
        self.ingress_pools: dict[str | None, Pool] = {None: Pool(NEVER)}
        self.ingress_pools |= {name: Pool(size) for name, size in memory.ingress_pools.items()}
        self.egress_pools: dict[str | None, Pool] = {None: Pool(plan.buffer // memory.slices)}
        self.egress_pools |= {name: Pool(size) for name, size in memory.egress_pools.items()}


class Buffer:
    """A switch's memory. A packet is held in the slice of the port that it came in by."""

    def __init__(self, plan: Switch) -> None:
        self.memory = memory = plan.memory
        self.cell, self.kept_for_lossy = memory.cell, memory.kept_for_lossy
        self.bytes = self.peak = 0
        in_use = 1 + max(memory.slice_of.values(), default=0)
        self.slices = [Slice(plan, self, number) for number in range(in_use)]

    def slice_of(self, port: str) -> Slice:
        return self.slices[self.memory.slice_of.get(port, 0)]

    def egress_accounts(self, quota: BufferProfile) -> "list[Account]":
        """Returns a queue's account in each slice."""
        is_static = quota.alpha is None and quota.limit is not None
        kind = StaticAccount if is_static and self.memory.static_queues_ignore_pool else Account
        return [kind(quota, part.egress_pools[quota.pool], Pool(NEVER), 0) for part in self.slices]

    def in_cells(self, size: int) -> int:
        return size if self.cell == 1 else (size + self.cell - 1) // self.cell * self.cell


class Account(BufferOwner):
    """The bytes held under one quota: first the reserved ones, then the pool's."""

    def __init__(self, quota: BufferProfile, pool: Pool, memory: Pool, kept: int) -> None:
        """The pool is part of `memory`, of which this account must leave `kept` bytes alone."""
        self.used = 0
        self._reserved = quota.reserved
        self._limit = NEVER if quota.limit is None else quota.limit
        self._alpha = -1.0 if quota.alpha in (None, math.inf) else float(quota.alpha or 0)
        self._pool, self._memory, self._kept = pool, memory, kept

    def room(self) -> int:
        """Below zero where a dynamic threshold has fallen under what it holds."""
        free = max(min(self._pool.free, self._memory.free), 0)
        shared = max(min(free, self._memory.free - self._kept), 0)
        if self._alpha >= 0 and self._alpha * free < NEVER:
            allowed = int(self._alpha * free)
            shared = min(shared, allowed - max(self.used - self._reserved, 0))
        return min(max(self._reserved - self.used, 0) + shared, self._limit - self.used)

    def obstacle(self, size: int) -> str:
        """Why it has no room for this much."""
        if self.used + size > self._limit:
            return "limit"
        if size <= min(self._pool.free, self._memory.free) and self._alpha >= 0:
            return "alpha"
        return "pool" if self._pool.free < self._memory.free else "memory"

    def change(self, size: int) -> None:
        before = max(self.used - self._reserved, 0)
        self.used += size
        more = max(self.used - self._reserved, 0) - before
        self._pool.free -= more
        self._memory.free -= more


class StaticAccount(Account):
    """Counts against its pool, but is held only to its own limit."""

    def room(self) -> int:
        return self._limit - self.used


class Group(Account):
    def __init__(self, plan: PriorityGroup, buffer: Buffer, kept: int, port: str = "") -> None:
        self.bytes = self.peak = 0
        self.slice = part = buffer.slice_of(port)
        quota = plan.quota
        self.is_default = quota.is_default
        pool = part.lossy_share if quota.is_default else part.ingress_pools[quota.pool]
        super().__init__(quota, pool, part.shared, kept)

    def admit(self, size: int) -> str | None:
        """Gives the cause, if the frame must be dropped."""
        if size > self.room():
            return "buffer"
        self.change(size)
        self._count(size)
        return None

    def free(self) -> int:
        return min(self._pool.free, self._memory.free)

    def why_refused(self, size: int) -> str:
        """Why `admit` found no buffer."""
        return "ingress_" + self.obstacle(size)

    def release(self, size: int) -> None:
        self.change(-size)
        self._count(-size)

    def _count(self, size: int) -> None:
        self.bytes += size
        self.peak = max(self.peak, self.bytes)
        self.slice.buffer.bytes += size
        self.slice.buffer.peak = max(self.slice.buffer.peak, self.slice.buffer.bytes)


class LosslessGroup(Group):
    """What the quota has no room for goes into the headroom, which is also the first to empty."""

    def __init__(self, plan: PriorityGroup, buffer: Buffer, port: Port, headroom: Pool) -> None:
        """`headroom` is its own, or that of all the port's groups."""
        assert plan.thresholds
        super().__init__(plan, buffer, buffer.kept_for_lossy, port.plan.name)
        self.headroom_peak = self.threshold_at_peak = 0
        self._port, self._headroom = port, headroom
        self._plan: Any = plan
        self._room_to_resume = plan.thresholds.xoff - plan.thresholds.xon
        self._in_headroom = 0
        self._pausing = False

    def pausing_bytes(self) -> int:
        return self.bytes if self._pausing else 0

    def threshold(self) -> int:
        return max(self.used + self.room(), 0)

    def admit(self, size: int) -> str | None:
        over = size - max(min(self.room(), size), 0)
        if self.bytes + size > self.peak:
            self.threshold_at_peak = self.threshold()
        cause = None
        if over and over > self._headroom.free:
            cause = "headroom"
        elif over and over > self.slice.headroom.free:
            cause = "headroom_pool" if self.slice.buffer.memory.has_headroom_pool else "buffer"
        else:
            self.change(size - over)
            self._use_headroom(over)
            self._count(size)
        # An empty group has no departure to come that would end the pause.
        if over and self.bytes and not self._pausing:
            self._pausing = True
            plan = self._plan
            pausing_of(self._port).stop_peer(self, plan.priorities, plan.thresholds.quanta)
        return cause

    def why_refused(self, size: int) -> str:
        return "headroom_pool"

    def release(self, size: int) -> None:
        over = min(self._in_headroom, size)
        self._use_headroom(-over)
        self.change(over - size)
        self._count(-size)
        if not self._pausing or self._in_headroom:
            return
        if not self.bytes or self.room() >= self._room_to_resume:
            self._pausing = False
            pausing_of(self._port).resume_peer(self)

    def _use_headroom(self, size: int) -> None:
        if size:
            self._in_headroom += size
            self._headroom.free -= size
            self.slice.headroom.free -= size
            self.headroom_peak = max(self.headroom_peak, self._in_headroom)
