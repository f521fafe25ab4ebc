"""Host sets such as h1-h7, and the pairs that a traffic entry makes of them."""

import re
from collections.abc import Collection, Sequence

from testbed.model.errors import SettingError, suggest
from testbed.scenario.document import KeyPath
from testbed.scenario.traffic import Entry

MAX_FLOWS = 10_000


def pairs_of(entry: Entry, hosts: Collection[str], path: KeyPath) -> list[tuple[str, str | None]]:
    sources = host_set(entry.sources, hosts, (*path, "from"))
    if entry.to is None:
        return [(src, None) for src in sources]
    targets = host_set(entry.to, hosts, (*path, "to"))
    pairs: list[tuple[str, str | None]]
    if entry.pattern == "pairs":
        if len(sources) != len(targets):
            counts = f"{len(sources)} in 'from' and {len(targets)} in 'to'"
            raise SettingError((*path, "pattern"), f"cannot pair {counts}: make them equal")
        pairs = list(zip(sources, targets, strict=True))
        if alone := next((src for src, dst in pairs if src == dst), None):
            raise SettingError((*path, "to"), f"{alone} is paired with itself: reorder one list")
        return pairs
    if len(sources) * len(targets) > 2 * MAX_FLOWS:
        raise SettingError(path, f"is beyond the limit of {MAX_FLOWS:,} flows: use fewer hosts")
    pairs = [(src, dst) for src in sources for dst in targets if src != dst]
    if not pairs:
        raise SettingError((*path, "to"), "a host cannot send to itself: name another")
    return pairs


def host_set(parts: Sequence[str], hosts: Collection[str], path: KeyPath) -> list[str]:
    def known(name: str) -> str:
        if name not in hosts:
            raise SettingError(path, f"there is no host '{name}': {suggest(name, hosts)}")
        return name

    chosen: list[str] = []
    for part in parts:
        if part == "all":
            chosen += hosts
        elif span := re.fullmatch(r"h([0-9]{1,9}) ?[-\N{EN DASH}] ?h?([0-9]{1,9})", part):
            first, last = int(span[1]), int(span[2])
            if first > last:
                raise SettingError(path, f"'{part}' runs backwards: write h{last}-h{first}")
            chosen += (known(f"h{number}") for number in range(first, last + 1))
        else:
            chosen.append(known(part))
    return chosen
