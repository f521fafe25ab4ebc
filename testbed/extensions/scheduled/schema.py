"""The `switch.scheduled` section."""

from typing import Annotated

from testbed.scenario.fields import Bytes, Fraction, Section, Size, whole
from testbed.scenario.hooks import SchemaHooks


class Scheduled(Section):
    """For `fabric: scheduled`."""

    cell: Annotated[Size, whole(32, 16384)] = 256
    """The most of a frame that one cell carries."""
    cell_step: Size = 64
    """A frame's last cell is padded to a multiple of this. Give `cell` for cells of one size."""
    cell_header: Annotated[Bytes, whole(0, 256)] = 8
    credit: Annotated[Size, whole(256, 1_000_000)] = 4096
    """The most that one grant allows."""
    speedup: Fraction = 0.02
    """How much faster than its port an egress scheduler grants."""
    link_queue: Annotated[Bytes, whole(0, 1_000_000)] = 2048
    """An ingress sends its next frame once a fabric link has at most this much queued."""


class ScheduledKeys(Section):
    scheduled: Scheduled = Scheduled()


HOOKS = SchemaHooks(ScheduledKeys, switch_wide=["scheduled"])
