"""What `sim` approximates of it."""

from testbed.scenario.support import SupportHooks
from testbed.scenario.support.approximated import Approximated
from testbed.scenario.support.usage import has_kind

_SHAPED = Approximated("switch.slot_share", "It is a shaper.", has_kind("circuit"), ("sim",))

HOOKS = SupportHooks([_SHAPED])
