"""Its keys, its traffic and its fault."""

from typing import Literal

from testbed.core import faults
from testbed.scenario.faults import PortFault
from testbed.scenario.fields import Fraction, Section
from testbed.scenario.hooks import SchemaHooks
from testbed.scenario.traffic import Roce


class TdmKeys(Section):
    slot_share: Fraction = 1.0


class Circuit(Roce):
    kind: Literal["circuit"]


class Slip(PortFault):
    kind: Literal["slip"]

    def at_port(self, port):
        return faults.Loss(port, self.start, self.stop, 1.0)


HOOKS = SchemaHooks(TdmKeys, link_layer="tdm", traffic=[Circuit], faults=[Slip])
