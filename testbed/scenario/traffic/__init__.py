"""The entries of the `traffic` section, one class for each kind."""

from testbed.scenario.traffic.common import Stream, ToSwitch
from testbed.scenario.traffic.programs import Exec, Iperf3, Mpi, Ping, Rxe
from testbed.scenario.traffic.synthetic import Roce

__all__ = ["KINDS", "Entry", "Exec", "Iperf3", "Mpi", "Ping", "Roce", "Rxe", "Stream", "ToSwitch"]

KINDS = Roce, Rxe, Iperf3, Ping, Exec, Mpi
# An extension's kind is a subclass of one of these.
Entry = Roce | Rxe | Iperf3 | Ping | Exec | Mpi | ToSwitch
