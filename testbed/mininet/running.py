"""The script's side of a fabric: prepares the hosts, and starts, asks and ends the model."""

import socket
import threading
from functools import partial
from pathlib import Path

from testbed.linux import host_gate, namespaces, probes, requests, wiring
from testbed.linux.helper import Helper, without_our_files
from testbed.linux.netlink import Netlink
from testbed.mininet.figures import Reading
from testbed.mininet.model import Model
from testbed.mininet.plan import MininetLab
from testbed.model.errors import CannotRun, Error

_URGENCY = 50


class RunningFabric:
    def __init__(self, lab: MininetLab) -> None:
        if missing := probes.missing_for_hybrid():
            raise CannotRun(f"FabricSwitch needs {', '.join(missing)}, which this machine lacks")
        _prepare_hosts(lab)
        self._lab = lab
        self._last: Reading | None = None
        self._failure: Error | None = None
        self._stopped = False
        self._asking = threading.Lock()  # A script may watch the counters from a thread.
        # A pipe or socket that the script closes must not stay open in the model's process.
        make = without_our_files(partial(Model, lab))
        self._model = Helper("the modelled fabric", lab.journal, make, _URGENCY)

    def read(self) -> Reading:
        with self._asking:
            if not self._stopped and not self._failure:
                try:
                    self._last = Reading(self._lab, self._model.call(Model.read))
                except Error as failure:
                    self._failure = failure
        if self._failure:
            raise self._failure
        assert self._last
        return self._last

    def stop(self) -> list[str]:
        """Gives the doubts about the run, the first time. Mininet must be able to go on."""
        if self._stopped:
            return []
        try:
            return self.read().measurement.doubts
        except Error as failure:
            return [str(failure)]
        finally:
            with self._asking:
                self._stopped = True
                self._model.end()


def _prepare_hosts(lab: MininetLab) -> None:
    marks = any(port.qos.marking for port in lab.fabric.ports.values())
    for name, host in lab.fabric.hosts.items():
        is_the_machine = Path("/proc/thread-self/ns/net").samefile(lab.namespace(name))
        device = lab.veth(host.port)
        with namespaces.inside(lab.edge):
            wiring.make_like_a_wire(lab.wire(host.port), host.port.mtu)
        with namespaces.inside(lab.namespace(name)):
            wiring.make_like_a_wire(device, wiring.mtu_of(device))
            if not is_the_machine:
                # Reading a gate back needs loopback, which Mininet may have left down.
                with Netlink() as netlink:
                    netlink.ask(requests.bring_up(socket.if_nametoindex("lo")))
            host_gate.install(lab, host.port, {})
            if marks and not is_the_machine:
                namespaces.sysctl("net/ipv4/tcp_ecn").write_text("1")
