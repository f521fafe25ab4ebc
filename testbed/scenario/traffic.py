"""The entries of the `traffic` section, one class for each kind."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    WithJsonSchema,
    model_validator,
)

from testbed.model.flows import Verb
from testbed.model.switchml import ELEMENT, POOL_SLOTS, Element
from testbed.model.units import MICROSECOND, SECOND, parse_size
from testbed.scenario.fields import (
    Count,
    Dscp,
    Fraction,
    NotBoolean,
    Period,
    Rate,
    Section,
    Size,
    Time,
    whole,
)

_ROCE_DSCP, _UET_DSCP = 26, 10

Collective = Literal["ring_allreduce", "tree_allreduce", "all_gather", "reduce_scatter"]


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


class _Entry(Section):
    usual_dscp: ClassVar[int] = 0

    sources: Hosts | None = Field(None, alias="from")
    """h1, h1-h7, a list, or all."""
    to: Hosts | None = None
    pattern: Literal["pairs", "permutation", "all_to_all", "poisson", Collective] | None = None
    """Left out, each `from` sends to each `to`. `pairs` zips them. The others take `from` alone."""
    order: Literal["listed", "random"] = "listed"
    """Of the ranks in a collective or `all_to_all`."""
    start: Time = 0
    dscp: Dscp | None = 0

    @property
    def takes_from_alone(self) -> bool:
        return self.pattern not in (None, "pairs")

    @property
    def has_steps(self) -> bool:
        return self.pattern in get_args(Collective)

    @property
    def effective_dscp(self) -> int:
        return self.usual_dscp if self.dscp is None else self.dscp

    def _check_hosts(self, *, needs_to: bool = True) -> None:
        if self.pattern == "poisson" and not isinstance(self, Roce):
            raise ValueError("a program starts too slowly for 'pattern: poisson': use 'kind: roce'")
        if self.has_steps and not isinstance(self, Roce):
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


class Stream(_Entry):
    size: Size | None = None
    """For each flow, or in a collective each host's whole buffer. Without it, a flow runs until
    `stop` or the deadline."""
    stop: Period | None = None
    """Under `poisson` it ends the arrivals, and not the flows."""
    file: FileName | None = None
    """A traffic matrix in htsim's or HPCC's form. Its host 0 is the first of `from`, or of all."""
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
            self._check_hosts()
        elif extra := next((k for k in ("to", "pattern", "size") if getattr(self, k)), None):
            raise ValueError(f"'file' gives each flow's hosts and size: remove '{extra}'")
        return self


class Roce(Stream):
    """Synthetic RoCEv2 reliable connections."""

    usual_dscp: ClassVar[int] = _ROCE_DSCP

    kind: Literal["roce"] = "roce"
    dscp: Dscp | None = _ROCE_DSCP
    verb: Verb = "write"
    """The data goes from `from` to `to`, so `to` issues READs."""
    qps: QueuePairs = 1
    """The flow's size and rate are split evenly among them."""
    rate: Rate | None = None
    """A cap, on the wire."""
    message: Size | None = None
    """The size of each message. Left out: up to 1 GiB."""
    gap: Time = 0
    """Idle time after each message."""
    load: Fraction | None = None
    """For `poisson`: the payload that each sender offers, as a fraction of its link's rate."""
    sizes: FileName | None = None
    """For `poisson`: a distribution's file, or web-search."""

    @model_validator(mode="after")
    def _fits_the_pattern(self) -> Self:
        if self.pattern != "poisson":
            if self.load is not None or self.sizes:
                raise ValueError("'load' and 'sizes' belong to 'pattern: poisson'")
        elif self.size:
            raise ValueError("'pattern: poisson' draws from 'sizes': remove 'size'")
        elif not self.load or not self.sizes:
            example = "as in 'load: 0.5, sizes: web-search'"
            raise ValueError(f"'pattern: poisson' needs a 'load' above 0 and 'sizes', {example}")
        return self

    @model_validator(mode="after")
    def _fits_a_collective(self) -> Self:
        if self.has_steps and not self.size:
            raise ValueError(f"'{self.pattern}' needs 'size', which is each rank's whole buffer")
        if self.has_steps and (self.stop or self.verb == "read"):
            raise ValueError(
                f"'{self.pattern}' pushes all of its data: remove 'stop' or 'verb: read'"
            )
        return self

    @model_validator(mode="after")
    def _fits_messages(self) -> Self:
        if self.gap and not self.message:
            raise ValueError("'gap' is the time between messages: give 'message' too")
        if self.message and self.message > 2**31:
            raise ValueError("'message' is at most 2GiB on a reliable connection")
        if self.size and self.size < self.qps:
            raise ValueError("'size' is too small to split among 'qps'")
        return self


class Ib(Roce):
    """Synthetic InfiniBand reliable connections."""

    usual_dscp: ClassVar[int] = 0

    kind: Literal["ib"]  # type: ignore[assignment]
    dscp: Annotated[int, whole(0, 15), NotBoolean] | None = Field(0, alias="sl")
    """The service level."""

    @model_validator(mode="before")
    @classmethod
    def _leaves_priorities_to_the_file(cls, given: Any) -> Any:
        if isinstance(given, dict) and "dscp" in given:
            raise ValueError("InfiniBand has no 'dscp': give the service level, as in 'sl: 1'")
        return {"sl": None} | given if isinstance(given, dict) and given.get("file") else given


class Uet(Roce):
    """Synthetic Ultra Ethernet Transport. Each of `qps` is a delivery context."""

    usual_dscp: ClassVar[int] = _UET_DSCP

    kind: Literal["uet"]  # type: ignore[assignment]
    dscp: Dscp | None = _UET_DSCP
    verb: Literal["write", "send"] = "write"
    delivery: Literal["unordered", "ordered"] = "unordered"
    """`ordered` keeps to one path, and goes back after a loss."""
    entropy: Literal["reps", "oblivious"] = "reps"
    """`reps` uses again the values that met no congestion. `oblivious` takes them in turn."""
    entropies: Annotated[int, whole(1, 16384), NotBoolean] = 256
    """How many values, and so paths, a connection chooses from: a power of two."""

    @model_validator(mode="after")
    def _has_whole_bits(self) -> Self:
        if self.entropies.bit_count() != 1:
            raise ValueError("'entropies' is a power of two, such as 64 or 256")
        return self


class Rxe(Stream):
    """perftest over soft-RoCE. The data goes from `from` to `to`, so `to` issues READs."""

    usual_dscp: ClassVar[int] = _ROCE_DSCP

    kind: Literal["rxe"]
    dscp: Dscp | None = _ROCE_DSCP
    verb: Verb = "write"
    test: Literal["bandwidth", "latency"] = "bandwidth"
    qps: QueuePairs = 1
    message: Size | None = None
    """Left out: about 64 KiB for bandwidth, and 64 B for latency."""
    count: Annotated[int, whole(5, 1_000_000), NotBoolean] | None = None
    """Exchanges in a latency test. Left out: 20."""

    @model_validator(mode="after")
    def _fits_the_test(self) -> Self:
        if self.test == "bandwidth" and self.count:
            raise ValueError("'count' belongs to 'test: latency': a bandwidth test takes 'size'")
        if self.test == "latency" and (self.size or self.stop or self.file or self.qps > 1):
            raise ValueError(
                "a latency test takes 'count' and 'message', not size, stop, file or qps"
            )
        if self.message and self.message > 2**23:
            raise ValueError("'message' is at most 8MiB in rxe")
        return self


class Iperf3(Stream):
    """One TCP connection."""

    kind: Literal["iperf3"]
    rate: Rate | None = None
    """A cap, on the payload."""


class Ping(_Entry):
    kind: Literal["ping"]
    count: Count = 10
    gap: Period = 10 * MICROSECOND
    """From one request to the next."""
    message: Annotated[Size, whole(16, 9000)] = 56
    """The payload."""

    @model_validator(mode="after")
    def _has_hosts(self) -> Self:
        self._check_hosts()
        return self


class Ready(Section):
    port: Annotated[int, whole(1, 65535), NotBoolean] | None = None
    """The server listens on this TCP, UDP or rdma_cm port."""
    output: str | None = None
    """The server has printed this."""

    @model_validator(mode="after")
    def _one_sign(self) -> Self:
        if (self.port is None) == (not self.output):
            raise ValueError("give exactly one of 'port' and 'output'")
        return self


class Exec(_Entry):
    """Your own programs. {address}, {peer}, {device}, {gid_index}, {interface}, {gateway_mac},
    {tos}, {python} and {shipped} are filled in."""

    kind: Literal["exec"]
    command: Command
    """Runs on `from`, once for each `to`."""
    server: Command | None = None
    """Runs once on each `to`, before the clock starts."""
    ready: Ready | None = None
    """How to tell that the server is ready. Left out: when it first goes to sleep."""
    rdma: StrictBool = False
    """Gives both hosts a soft-RoCE device."""
    raw_sockets: StrictBool = False
    """Lets the programs send frames of their own making (CAP_NET_RAW)."""
    dscp: Dscp | None = None
    """For packets that the programs leave at DSCP 0. Left out: 26 with `rdma`, else 0."""
    timeout: Period = 600 * SECOND
    """On the wall clock, for each client."""

    @property
    def effective_dscp(self) -> int:
        if self.dscp is not None:
            return self.dscp
        return _ROCE_DSCP if self.rdma else 0

    @model_validator(mode="after")
    def _has_what_it_names(self) -> Self:
        used = set(re.findall(r"{(\w+)}", " ".join(self.command + (self.server or ()))))
        self._check_hosts(needs_to=False)
        alone = self.to is None and not self.takes_from_alone
        if alone and (self.server or self.pattern or "peer" in used):
            raise ValueError("'server', 'pattern' and {peer} need 'to'")
        if self.ready and not self.server:
            raise ValueError("'ready' describes the server: give 'server' too")
        if not self.rdma and used & {"device", "gid_index"}:
            raise ValueError("{device} and {gid_index} need 'rdma: true'")
        return self


class AllReduce(_Entry):
    """A SwitchML job, whose workers are `from`."""

    kind: Literal["switchml"]
    size: Size | None = None
    """Each worker's tensor."""
    payload: Annotated[Literal[256, 1024], BeforeValidator(parse_size)] = 256
    slots: Annotated[int, whole(1, POOL_SLOTS), NotBoolean] = 256
    """The job's share of the pool, and so the packets that a worker keeps outstanding."""
    element: Element = "int32"
    command: Command | None = None
    """Your own worker, run on each host. {switch}, {rank}, {workers}, {size}, {payload} and {slots}
    are filled in, and what `exec` has."""
    timeout: Period = 600 * SECOND
    """On the wall clock, for `command`."""

    @model_validator(mode="after")
    def _is_a_job(self) -> Self:
        if self.to or self.pattern:
            raise ValueError(
                "the workers in 'from' send to their switch: remove 'to' and 'pattern'"
            )
        self._check_hosts(needs_to=False)
        used = set(re.findall(r"{(\w+)}", " ".join(self.command or ())))
        if not self.size and (not self.command or "size" in used):
            raise ValueError("'size' is missing: give that of each worker's tensor")
        if self.size and self.size % ELEMENT:
            raise ValueError(f"an element has {ELEMENT} bytes: make 'size' a multiple of that")
        if not self.command:
            if self.timeout != type(self).model_fields["timeout"].default:
                raise ValueError("'timeout' ends a 'command': the workers resend after nic.timeout")
        elif (self.size and "size" not in used) or self.element != "int32":
            raise ValueError("'command' makes the tensor: pass it {size}, and remove 'element'")
        elif used & {"peer", "device", "gid_index"}:
            raise ValueError("a worker has no {peer} and no RDMA device: send to {switch}")
        return self


def _kind(entry: Any) -> str:
    if isinstance(entry, dict):
        return str(entry.get("kind", "roce"))
    return str(getattr(entry, "kind", "roce"))


Entry = Annotated[
    Annotated[Roce, Tag("roce")]
    | Annotated[Ib, Tag("ib")]
    | Annotated[Uet, Tag("uet")]
    | Annotated[Rxe, Tag("rxe")]
    | Annotated[Iperf3, Tag("iperf3")]
    | Annotated[Ping, Tag("ping")]
    | Annotated[AllReduce, Tag("switchml")]
    | Annotated[Exec, Tag("exec")],
    Discriminator(_kind),
]
