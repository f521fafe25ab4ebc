"""Reads what perftest and ping print. What cannot be read is an error, never a zero."""

import math
import re

_REPLY = re.compile(r"^\[(\d+\.\d+)\] .* icmp_seq=(\d+) .* time=(\d+(?:\.\d+)?) ms$", re.M)


class UnreadableOutput(ValueError):
    pass


def perftest_queue_pairs(output: str) -> list[int]:
    return [int(qpn, 16) for qpn in re.findall(r"local address: .*?QPN (0x[0-9a-f]+)", output)]


def perftest_result(output: str) -> dict[str, float]:
    """The result row by column, without units.

    The table reads alike in every release, while the JSON is not valid before 24.01.
    """
    table = re.search(r"^ *(#bytes.*)\n(?:.*\n)*? *(\d+\s+\d+\s.*)", output, re.M)
    if not table:
        raise UnreadableOutput("it printed no result table")
    names = re.findall(r"#\w+|\S[^\[\]#]*(?=\[)", re.sub(r"\[.*?\]", "[]", table[1]))
    try:
        values = [float(word) for word in table[2].split()]
        return dict(zip((name.strip("[] ") for name in names), values, strict=True))
    except ValueError:
        raise UnreadableOutput(f"its result row does not fit its header: {table[2]!r}") from None


def perftest_latencies_us(output: str) -> dict[str, float]:
    row = perftest_result(output)
    columns = {"min": "t_min", "p50": "t_typical", "p99": "99% percentile", "max": "t_max"}
    latencies = {key: row.get(column, math.nan) for key, column in columns.items()}
    if not all(0 < value < math.inf for value in latencies.values()):
        raise UnreadableOutput(f"it gave no usable latencies: {row}")
    return latencies


def ping_replies(output: str, count: int) -> list[tuple[float, float]]:
    """For the first `count` requests of `ping -D`: when each reply came, in seconds, and its
    round trip in microseconds."""
    replies = _REPLY.findall(output)
    return [(float(at), float(ms) * 1000) for at, number, ms in replies if int(number) <= count]
