"""A whole scenario."""

import operator
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, PlainValidator, WithJsonSchema

from testbed.core.errors import SettingError
from testbed.core.units import MAX_TIME_SCALE, SECOND, format_time
from testbed.scenario import faults, traffic
from testbed.scenario.devices import Nic, Override, Switch
from testbed.scenario.document import KeyPath
from testbed.scenario.fields import Name, NotBoolean, Period, Section, whole
from testbed.scenario.hooks import schema_hooks
from testbed.scenario.measure import Measure
from testbed.scenario.topology import Topology
from testbed.scenario.vendor import leave_to_text


def _time_scale(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value == "auto" or (type(value) is int and 1 <= value <= MAX_TIME_SCALE):
        return value
    raise ValueError(f"give 'auto' or a whole number from 1 to {MAX_TIME_SCALE}")


TimeScale = Annotated[
    int | Literal["auto"],
    PlainValidator(_time_scale),
    WithJsonSchema(
        {"anyOf": [{"const": "auto"}, {"type": "integer", "minimum": 1, "maximum": MAX_TIME_SCALE}]}
    ),
]


def _roce_by_default(entry: object) -> object:
    return {"kind": "roce"} | entry if isinstance(entry, dict) else entry


def _by_kind(*sections: type[Section]) -> object:
    return Annotated[reduce(operator.or_, sections), Discriminator("kind")]


if TYPE_CHECKING:
    from testbed.scenario.faults import Fault
    from testbed.scenario.traffic import Entry
else:
    Fault = _by_kind(*faults.KINDS, *(kind for own in schema_hooks() for kind in own.faults))
    _AnyEntry = _by_kind(*traffic.KINDS, *(kind for own in schema_hooks() for kind in own.traffic))
    Entry = Annotated[_AnyEntry, BeforeValidator(_roce_by_default)]


class Scenario(Section):
    """An rdma-testbed experiment."""

    name: str = Field("scenario", min_length=1, coerce_numbers_to_str=True)
    """Left out: the file's name."""
    description: str = ""
    seed: Annotated[int, whole(0, 2**32 - 1), NotBoolean] = 1
    backend: Literal["auto", "kernel", "hybrid", "sim"] = "auto"
    time_scale: TimeScale = "auto"
    """How many times slower than real time the lab runs."""
    duration: Period = SECOND
    """The deadline. The run ends sooner when all traffic has finished."""
    topology: Topology
    switch: Switch = Switch()
    nic: Nic = Nic()
    overrides: dict[str, Override] = {}  # noqa: RUF012
    """By node (leaf1) or port (leaf1:h1). Globs are allowed, and later entries win."""
    traffic: dict[Name, Entry] = {}  # noqa: RUF012
    """Only a lab that stays up can do without."""
    faults: tuple[Fault, ...] = ()
    measure: Measure = Measure()
    expect: tuple[str, ...] = ()
    """Comparisons over the results, such as `totals.drops == 0`."""
    allow: tuple[str, ...] = ()
    """Codes of error findings that do not fail the run."""
    cases: dict[Name, dict[str, Any] | None] = {}  # noqa: RUF012
    """Named sets of changes, each KEY: VALUE as for --set."""
    case: str | None = None
    """The one of `cases` to apply."""

    @property
    def devices(self) -> tuple[Switch | Nic, ...]:
        """`switch`, `nic` and each override."""
        return self.switch, self.nic, *self.overrides.values()

    @property
    def has_vendor_text(self) -> bool:
        return any(section.config for section in self.devices)

    @property
    def gives_nic_dscp(self) -> bool:
        return any(nic.dscp is not None for nic in (self.nic, *self.overrides.values()))

    def check_start(self, start: int, entry: KeyPath) -> None:
        """Refuses a fault or a traffic entry that would never begin."""
        if start >= self.duration:
            deadline = f"the deadline ({format_time(self.duration)})"
            raise SettingError((*entry, "start"), f"is not before {deadline}: raise duration")

    def resolved(self) -> dict[str, Any]:
        """With every default written out, and ready to run again."""
        data = self.model_dump(mode="json", by_alias=True)
        # The case is already applied, and would otherwise undo a later --set.
        data["cases"] = {self.case: {}} if self.case else {}
        # A default that was written out would win over vendor text, and over the NIC's DSCP.
        if self.has_vendor_text:
            leave_to_text(self.switch, data["switch"])
            leave_to_text(self.nic, data["nic"])
            leave_to_text(self.topology.link, data["topology"]["link"])
        self._leave_to_profiles(data)
        if self.has_vendor_text or self.gives_nic_dscp:
            for name, entry in self.traffic.items():
                if "dscp" not in entry.model_fields_set:
                    data["traffic"][name].pop("dscp", None)
        return data

    def _leave_to_profiles(self, data: dict[str, Any]) -> None:
        """Removes the defaults that a chip or a NIC's model replaces. A text may name the chip."""
        overrides = self.overrides.values()
        has_chip = self.has_vendor_text or any(s.chip for s in (self.switch, *overrides))
        if has_chip and "buffer" not in self.switch.model_fields_set:
            del data["switch"]["buffer"]
        if all(nic.model == "ideal" for nic in (self.nic, *overrides)):
            return
        for key in {"congestion_control", "retries"} - self.nic.model_fields_set:
            data["nic"].pop(key, None)
        control, given = data["nic"].get("congestion_control"), self.nic.congestion_control
        if isinstance(control, dict) and "cnp_interval" not in given.model_fields_set:
            control.pop("cnp_interval", None)
