"""What each flow's packets met at each switch."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Self


@dataclass(slots=True)
class Crossing:
    """The packets of one flow that entered one switch by one port."""

    src: str | None
    dst: str | None
    ingress: str
    egress: str | None
    priority: int
    dscp: int
    tagged: bool
    roce: bool
    connection: int  # the destination's queue pair for RoCE, else its port
    flow: int | None = None
    packets: int = 0
    bytes: int = 0
    dropped: int = 0  # by this switch, and not by a fault or the watchdog
    waited_ps: int = 0  # in the egress queue, summed over the packets
    held_ps: int = 0  # the part of that during which the queue was paused
    paused_bytes: int = 0  # waiting in a paused queue when the run ended
    sprayed: bool = False  # The flow is spread over several paths.
    src_nic: str | None = None  # It may be left out where the host has only one.
    dst_nic: str | None = None


@dataclass
class CrossingTable:
    """Keeps crossings in a column for each field, since a run may have millions.

    Rules read the columns to pass over most rows quickly. A `Crossing` that it makes is a copy.
    """

    # By direction, which is a run of rows whose packets have the same ends and headers:
    starts: "array[int]" = field(default_factory=lambda: array("I", [0]))  # and the last one's end
    src: list[str | None] = field(default_factory=list)
    dst: list[str | None] = field(default_factory=list)
    src_nic: list[str | None] = field(default_factory=list)
    dst_nic: list[str | None] = field(default_factory=list)
    dscp: "array[int]" = field(default_factory=lambda: array("b"))
    roce: "array[int]" = field(default_factory=lambda: array("b"))
    sprayed: "array[int]" = field(default_factory=lambda: array("b"))
    connection: "array[int]" = field(default_factory=lambda: array("i"))
    flow: "array[int]" = field(default_factory=lambda: array("i"))  # -1 for none
    # By row:
    direction: "array[int]" = field(default_factory=lambda: array("I"))
    ingress: list[str] = field(default_factory=list)
    egress: list[str | None] = field(default_factory=list)
    priority: "array[int]" = field(default_factory=lambda: array("b"))
    tagged: "array[int]" = field(default_factory=lambda: array("b"))
    packets: "array[int]" = field(default_factory=lambda: array("q"))
    bytes: "array[int]" = field(default_factory=lambda: array("q"))
    # These two sums can pass 64 bits.
    waited_ps: "array[float]" = field(default_factory=lambda: array("d"))
    held_ps: "array[float]" = field(default_factory=lambda: array("d"))
    # By row, for the few that have any:
    dropped: dict[int, int] = field(default_factory=dict)
    paused_bytes: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, crossings: Iterable[Crossing]) -> Self:
        """Makes each crossing a direction of its own."""
        table = cls()
        for row, crossing in enumerate(crossings):
            table.direction.append(row)
            table.starts.append(row + 1)
            for name in (own.name for own in fields(Crossing)):
                column, value = getattr(table, name), getattr(crossing, name)
                if not isinstance(column, dict):
                    column.append(-1 if name == "flow" and value is None else value)
                elif value:
                    column[row] = value
        return table

    def add_zeros(self, directions: int, rows: int) -> None:
        """Lengthens the columns of numbers, for the engine to fill in."""
        of_directions = self.dscp, self.roce, self.sprayed, self.connection, self.flow
        of_rows = self.direction, self.priority, self.tagged, self.packets, self.bytes
        for column in of_directions:
            column.frombytes(bytes(column.itemsize * directions))
        for own in (*of_rows, self.waited_ps, self.held_ps):
            own.frombytes(bytes(own.itemsize * rows))

    def __iter__(self) -> Iterator[Crossing]:
        return map(self.crossing, range(len(self.ingress)))

    def crossing(self, row: int) -> Crossing:
        direction = self.direction[row]
        return Crossing(
            self.src[direction],
            self.dst[direction],
            self.ingress[row],
            self.egress[row],
            self.priority[row],
            self.dscp[direction],
            self.tagged[row] == 1,
            self.roce[direction] == 1,
            self.connection[direction],
            flow if (flow := self.flow[direction]) >= 0 else None,
            self.packets[row],
            self.bytes[row],
            self.dropped.get(row, 0),
            int(self.waited_ps[row]),
            int(self.held_ps[row]),
            self.paused_bytes.get(row, 0),
            self.sprayed[direction] == 1,
            self.src_nic[direction],
            self.dst_nic[direction],
        )

    def rows_of(self, direction: int) -> range:
        return range(self.starts[direction], self.starts[direction + 1])
