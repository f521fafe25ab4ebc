"""Host sets such as h1-h7."""

import re
from collections.abc import Collection, Sequence

from testbed.model.errors import SettingError, suggest
from testbed.scenario.document import KeyPath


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
