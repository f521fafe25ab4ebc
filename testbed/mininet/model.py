"""The model between Mininet's hosts: `hybrid`'s, as one bridge that follows Mininet's links."""

import os
import time
from functools import partial

from testbed.backends.hybrid_time_scale import Timing
from testbed.backends.job import Job
from testbed.core.errors import BadInput
from testbed.core.measurement import Measurement
from testbed.core.units import MICROSECOND, MILLISECOND
from testbed.engine.readout import read_network
from testbed.lab.hybrid.host import RealNic
from testbed.lab.hybrid.model import HybridModel
from testbed.linux import namespaces
from testbed.linux.loop import Clock, Loop, now_ns
from testbed.mininet.bridge import Bridge
from testbed.mininet.carrier import Carrier
from testbed.mininet.plan import MininetLayout

# A NIC holds 10 ms of its link's time, which is how late the model may be.
TIMING = Timing(cushion_ps=10 * MILLISECOND, grain_ps=250 * MICROSECOND, rest_ns=250_000)
_CHECK_NS = 250_000_000
# TCP can slow down to what a busy model carries, without ever making it late.
_MOST_CPU_SHARE = 0.8
_MOST_COPIED_SHARE = 0.1


class BridgedModel(HybridModel):
    _admits_changes_by_hand = False

    def __init__(self, job: Job, layout: MininetLayout, loop: Loop) -> None:
        os.setsid()  # Ctrl-C at Mininet's prompt is for a host's command.
        super().__init__(job, layout, TIMING, None, loop)
        self._names = layout.names
        self._cpu_share = 0.0  # the most between any two checks
        self._flooders: set[str] = set()
        with namespaces.inside(layout.edge):
            self._carrier = Carrier(layout, self._network, self._toggles)
        self._bridge = Bridge([host.cable for host in self._hosts], self._timebase)
        self._admit = self._bridge.take
        self._learn_addresses()

    def start(self, clock: Clock) -> None:
        super().start(clock)
        self._loop.watch(self._carrier.fileno(), self._follow_links)
        self._schedule_check()

    def read_counters(self) -> Measurement:
        self._pacer.turn()
        measurement = Measurement("hybrid")
        read_network(self._network, measurement)
        return measurement

    def _doubts(self) -> list[str]:
        doubts = []
        if self._cpu_share > _MOST_CPU_SHARE:
            doubts.append(f"the fabric took {self._cpu_share:.0%} of a CPU: lower bw")
        if flooders := ", ".join(sorted(self._flooders)):
            doubts.append(
                f"copies of flooded frames took over {_MOST_COPIED_SHARE:.0%} of the "
                f"link of {flooders}, where a real switch would have made them: use unicast"
            )
        if self._pacer.has_ended():
            doubts.append("the fabric has been up for as long as its clock can count")
        return doubts

    def _follow_links(self) -> None:
        self._pacer.turn()
        self._carrier.follow()
        self._learn_addresses()  # `setMAC` takes the link down and up.
        self._pacer.wake()

    def _learn_addresses(self) -> None:
        """Learns each host's MAC, since with static ARP a receiver may never speak."""
        for host in self._hosts:
            self._bridge.learn(host.tap.mac(), host.cable)

    def _schedule_check(self) -> None:
        check = partial(self._check, time.monotonic(), time.process_time())
        self._loop.at(now_ns() + _CHECK_NS, check)

    def _check(self, began_s: float, cpu_s: float) -> None:
        """Looks after the model, since the script calls only when it wants counters."""
        seconds = time.monotonic() - began_s
        self._cpu_share = max(self._cpu_share, (time.process_time() - cpu_s) / seconds)
        for cable, size in self._bridge.copied.items():
            if 8 * size > _MOST_COPIED_SHARE * cable.port.plan.rate_bps * seconds:
                self._flooders.add(self._names[cable.port.plan.node])
        self._bridge.copied.clear()
        self._forget_events()
        self._refill_all_gates()  # A gate forgets its window when its link goes down.
        self._schedule_check()

    def _refill_gates(self, host: RealNic, *, thoroughly: bool) -> bool:
        try:
            return host.make_room(thoroughly=thoroughly)
        except OSError:
            if not self._carrier.is_up(host.cable.port.plan):
                return False  # The script has deleted the link.
            name = self._layout.veth(host.cable.port.plan)
            message = f"{name} has lost the qdisc that pauses it: leave a host's root qdisc alone"
            raise BadInput(message) from None

    def _deliver(self, host: RealNic) -> None:
        """Excuses the frames that met a link just as it went down."""
        if (refused := host.empty_outbox()) and self._carrier.is_up(host.cable.port.plan):
            host.refused_frames += refused
