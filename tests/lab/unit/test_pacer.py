"""The pacer runs the engine as the wall clock advances, and no more often than it must."""

from testbed.engine.clock import Clock as VirtualClock
from testbed.lab.hybrid.pacer import Pacer
from testbed.linux.loop import Clock, Loop, now_ns


def test_a_frame_and_a_timer_that_are_due_together_cost_one_turn():
    virtual, loop, turns = VirtualClock(1000), Loop(), []
    clock = Clock(now_ns() - 10**6, 1, 10**15)
    pacer = Pacer(virtual, clock, loop, 1, 0, lambda: None, turns.append)
    pacer.wake()
    loop.step(0)
    loop.close()
    assert len(turns) == 1
    assert virtual.now >= 10**9
