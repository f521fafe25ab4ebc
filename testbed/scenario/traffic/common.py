"""What the kinds of traffic entry share."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    WithJsonSchema,
    model_validator,
)

from testbed.scenario.fields import (
    Dscp,
    NotBoolean,
    Period,
    Section,
    Size,
    Time,
    whole,
)

ROCE_DSCP = 26

Collective = Literal[
    "ring_allreduce",
    "tree_allreduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "send_recv",
]


def _host_set(value: object) -> object:
    parts = value if isinstance(value, list | tuple) else [value]
    if not parts or not all(isinstance(part, str) for part in parts):
        raise ValueError("write hosts as h1, h1-h7, [h1, h3] or all")
    return [piece.strip() for part in parts for piece in str(part).split(",")]


def _words(value: object) -> object:
    if not isinstance(value, list | tuple) or not value:
        raise ValueError('write a command as a list of words, as in [ping, -c, "1", "{peer}"]')
    return [_word(word) for word in value]


def _word(word: object) -> object:
    # YAML reads an unquoted {peer} as a mapping with one empty key.
    if isinstance(word, dict) and list(word.values()) == [None]:
        return f"{{{next(iter(word))}}}"
    if isinstance(word, str) and "\0" in word:
        raise ValueError("a command cannot hold a NUL character")
    return str(word) if type(word) in (int, float) or hasattr(word, "__fspath__") else word


def _file_name(name: object) -> object:
    name = str(name) if hasattr(name, "__fspath__") else name
    if not isinstance(name, str) or not name or "\0" in name:
        raise ValueError("write a file's path, from the scenario's folder")
    return name


FileName = Annotated[str, BeforeValidator(_file_name)]
Hosts = Annotated[
    tuple[str, ...],
    BeforeValidator(_host_set),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
Command = Annotated[tuple[str, ...], BeforeValidator(_words), WithJsonSchema({"type": "array"})]
QueuePairs = Annotated[int, whole(1, 64), NotBoolean]


class Common(Section):
    usual_dscp: ClassVar[int] = 0
    takes_any_pattern: ClassVar[bool] = False

    sources: Hosts | None = Field(None, alias="from")
    """h1, h1-h7, a glob, one NIC as in h1:eth0, a list of those, or all."""
    to: Hosts | None = None
    pattern: Literal["pairs", "permutation", "all_to_all", "poisson", Collective] | None = None
    """Left out, each `from` sends to each `to`. `pairs` zips them. The others take `from` alone."""
    order: Literal["listed", "random"] = "listed"
    """Of the hosts in a collective, in `all_to_all` or in a job's trace."""
    start: Time = 0
    dscp: Dscp | None = 0

    @property
    def takes_from_alone(self) -> bool:
        return self.pattern not in (None, "pairs")

    @property
    def has_steps(self) -> bool:
        return self.pattern in get_args(Collective)

    @property
    def gives_dscp(self) -> bool:
        return self.dscp is not None and "dscp" in self.model_fields_set

    @property
    def effective_dscp(self) -> int:
        return self.usual_dscp if self.dscp is None else self.dscp

    def _check_hosts(self, *, needs_to: bool = True) -> None:
        if self.pattern == "poisson" and not self.takes_any_pattern:
            raise ValueError("a program starts too slowly for 'pattern: poisson': use 'kind: roce'")
        if self.has_steps and not self.takes_any_pattern:
            raise ValueError(
                f"a program cannot wait for the steps of '{self.pattern}': use 'kind: roce'"
            )
        if self.order != "listed" and not self.has_steps and self.pattern != "all_to_all":
            raise ValueError("'order' places the ranks of a collective: give one as 'pattern'")
        if self.sources is None:
            raise ValueError("'from' is missing: add it")
        if self.takes_from_alone and self.to:
            raise ValueError(f"'pattern: {self.pattern}' sends among 'from': remove 'to'")
        if needs_to and not self.takes_from_alone and not self.to:
            raise ValueError("'to' is missing: add it")


class Stream(Common):
    size: Size | None = None
    """For each flow, or in a collective each host's whole buffer. Without it, a flow runs until
    `stop` or the deadline."""
    stop: Period | None = None
    """Under `poisson` it ends the arrivals, and not the flows."""
    file: FileName | None = None
    """A matrix or a job's trace, in a form of `format`. Its number 0 is the first of `from`."""
    format: Literal["htsim", "hpcc", "conweave", "ns3-rdma", "chakra", "goal", "aicb"] | None = None
    """The form of `file`, for where its contents do not tell."""
    time_unit: Literal["ps", "ns", "us"] | None = None
    """Of an htsim matrix's starts. Left out: ps, unless that puts all within a microsecond."""
    origin: Time = 0
    """The time in `file` that becomes `start`."""

    @model_validator(mode="before")
    @classmethod
    def _leaves_priorities_to_the_file(cls, given: Any) -> Any:
        return {"dscp": None} | given if isinstance(given, dict) and given.get("file") else given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.stop is not None and self.stop <= self.start:
            raise ValueError("'stop' must be later than 'start': both count from the run's start")
        if not self.file:
            if self.origin:
                raise ValueError("'origin' is a time in 'file': give that too")
            if self.format or self.time_unit:
                raise ValueError("'format' and 'time_unit' describe 'file': give that too")
            self._check_hosts()
        elif extra := next((k for k in ("to", "pattern", "size") if getattr(self, k)), None):
            raise ValueError(f"'file' gives each flow's hosts and size: remove '{extra}'")
        elif self.order != "listed" and not self.takes_any_pattern:
            raise ValueError("'file' numbers the hosts in the order of 'from': remove 'order'")
        return self


class ToSwitch(Common):
    """The base of an extension's entries whose hosts send to a program in their switch."""

    kind: str
    size: Size | None = None
    command: Command | None = None
