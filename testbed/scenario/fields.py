"""The kinds of value that scenario keys take."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    model_serializer,
)
from pydantic_core import core_schema

from testbed.core import limits, units
from testbed.scenario.keys import in_long_form

_Keys = TypeVar("_Keys")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def of(self, keys: type[_Keys]) -> _Keys:
        """Returns the section as the class of keys that an extension has added to it."""
        assert isinstance(self, keys)
        return self

    @staticmethod
    def dump_only_what_was_given() -> Any:
        """Returns a serializer that adds no defaults, for a section that overrides another."""

        def dump(self: Section, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
            return only_what_was_given(self, handler(self))

        return model_serializer(mode="wrap")(dump)


def only_what_was_given(section: Section, dumped: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in dumped.items() if key in section.model_fields_set}
    for key, value in given.items():
        if isinstance(inner := getattr(section, key), Section) and isinstance(value, dict):
            given[key] = only_what_was_given(inner, value)
    return given


def or_short_form(key: str, section: type[Section]) -> BeforeValidator:
    """Lets the section at `key` be written as text alone, as in `config: FILE`."""
    return BeforeValidator(partial(in_long_form, key), json_schema_input_type=section | str | None)


_NUMBER = r"\s*[0-9.][0-9.eE+-]*\s*"


@dataclass(frozen=True)
class _Quantity:
    """Reads a value with its unit, and writes it back in a form that reads the same."""

    parse: Callable[[object], int]
    write: Callable[[int], str]
    example: str
    positive: bool = False
    word: str | None = None  # that may stand in place of a value
    least: int = 0
    most: int = units.NEVER

    def _read(self, value: object) -> int | str:
        if self.word and str(value).lower() == self.word:
            return self.word
        amount = self.parse(value)
        if self.positive and amount == 0:
            raise ValueError(f"must be above zero, as in {self.example}")
        if amount < self.least:
            raise ValueError(f"'{value}' is too small: give at least {self.write(self.least)}")
        if amount > self.most:
            raise ValueError(f"'{value}' is beyond the limit of {self.write(self.most)}")
        return amount

    def _dump(self, value: Any) -> Any:
        return value if value == self.word else self.write(value)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(self._dump)
        return core_schema.no_info_plain_validator_function(self._read, serialization=dump)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        bare = {"type": "integer", "minimum": 0} if self.parse is units.parse_size else {"const": 0}
        words = units.INFINIBAND_RATES if self.parse is units.parse_rate else [self.word]
        pattern = "^(" + "|".join(filter(None, (f"{_NUMBER}\\S*", *words))) + ")$"
        return {
            "anyOf": [{"type": "string", "pattern": pattern}, bare],
            "examples": [self.example],
        }


_TIME = (units.parse_time, units.format_time, "10us")
_SIZE = (units.parse_size, units.format_size, "100KB")
_RATE = (units.parse_rate, units.format_rate, "100Gbit")
_LENGTH = (units.parse_length, units.format_length, "300m")

Time = Annotated[int, _Quantity(*_TIME)]
Period = Annotated[int, _Quantity(*_TIME, positive=True)]
AutoTime = Annotated[int | Literal["auto"], _Quantity(*_TIME, word="auto")]
AutoPeriod = Annotated[int | Literal["auto"], _Quantity(*_TIME, positive=True, word="auto")]
TimeOrNever = Annotated[int | Literal["never"], _Quantity(*_TIME, word="never")]
PollingPeriod = Annotated[int, _Quantity(*_TIME, least=units.NANOSECOND)]
Delay = Annotated[int, _Quantity(*_TIME, most=limits.DELAY_PS)]
Bytes = Annotated[int, _Quantity(*_SIZE)]
Size = Annotated[int, _Quantity(*_SIZE, positive=True)]
AutoBytes = Annotated[int | Literal["auto"], _Quantity(*_SIZE, word="auto")]
AutoSize = Annotated[int | Literal["auto"], _Quantity(*_SIZE, positive=True, word="auto")]
Rate = Annotated[int, _Quantity(*_RATE, positive=True)]
LinkRate = Annotated[
    int, _Quantity(*_RATE, positive=True, least=limits.SLOWEST_BPS, most=limits.FASTEST_BPS)
]
Length = Annotated[int, _Quantity(*_LENGTH, most=limits.CABLE_MM)]
Fraction = Annotated[
    float,
    BeforeValidator(units.parse_fraction),
    WithJsonSchema(
        {"type": ["number", "string"], "minimum": 0, "maximum": 1, "pattern": f"^{_NUMBER}%?$"}
    ),
]


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number: give a whole number")
    if isinstance(value, str) and units.MAYBE_THOUSANDS.fullmatch(value):
        raise ValueError(f"'{value}' {units.POINT_IN_NUMBER}")
    return value


def whole(least: float, most: float) -> Any:
    """Returns pydantic's metadata for a number with bounds."""
    return Field(ge=least, le=most)


NotBoolean = BeforeValidator(_not_boolean)
Priority = Annotated[int, whole(0, 7), NotBoolean]
Dscp = Annotated[int, whole(0, 63), NotBoolean]
Count = Annotated[int, whole(1, 1_000_000), NotBoolean]


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError(f"'{name}' cannot be a name: use up to 64 letters, digits, '_' and '-'")
    return name


Name = Annotated[str, AfterValidator(_plain_name)]
