"""Host sets such as h1-h7."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from testbed.model import limits
from testbed.model.errors import SettingError, suggest
from testbed.scenario.document import KeyPath

_TO = r" ?(?:[-\u2010-\u2015\u2212]|\.\.) ?"
# Also h1-7, h1..h7, Slurm's h[1-7] and the shell's h{1..7}.
_SPAN = re.compile(rf"h[\[{{]?([0-9]{{1,9}})(?:{_TO}h?([0-9]{{1,9}}))?[\]}}]?")


def host_set(parts: Sequence[str], hosts: Collection[str], path: KeyPath) -> list[str]:
    @cache
    def by_number() -> dict[str, str]:
        return {f"h{int(host[1:])}": host for host in hosts}

    def known(name: str) -> str:
        if name in hosts:
            return name
        if name not in by_number():
            raise SettingError(path, f"there is no host '{name}': {suggest(name, hosts)}")
        return by_number()[name]

    def named(part: str) -> Iterable[str]:
        if part.lower() == "all":
            return hosts
        if not (span := _SPAN.fullmatch(part.lower())):
            return [known(part)]
        first, last = int(span[1]), int(span[2] or span[1])
        if first > last:
            raise SettingError(path, f"'{part}' runs backwards: write h{last}-h{first}")
        return (known(f"h{number}") for number in range(first, last + 1))

    chosen: list[str] = []
    for part in parts:
        for word in re.split(r"(?<=[0-9])\s+(?=[hH])", part):
            chosen += named(word)
            if len(chosen) > limits.HOSTS_IN_A_LIST:
                message = f"is beyond the limit of {limits.HOSTS_IN_A_LIST:,} hosts in a list"
                raise SettingError(path, f"{message}: repeat them less often")
    return chosen
