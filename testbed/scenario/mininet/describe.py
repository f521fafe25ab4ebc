"""Builds a `Topo` as `mn --custom FILE --topo NAME,ARGS` does, and prints its graph as JSON.

This is a program of its own, since the file is the user's code. It imports nothing of ours, so
that any Python with Mininet can run it.
"""

import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any


def _built_in() -> dict[str, Any]:
    from mininet import topo, topolib

    return {
        "minimal": topo.MinimalTopo,
        "single": topo.SingleSwitchTopo,
        "reversed": topo.SingleSwitchReversedTopo,
        "linear": topo.LinearTopo,
        "tree": topolib.TreeTopo,
        "torus": topolib.TorusTopo,
    }


def _custom(path: str) -> dict[str, Any]:
    """What its `topos` names, and its own classes."""
    from mininet.topo import Topo

    sys.path.insert(0, str(Path(path).parent))
    names: dict[str, Any] = {"__name__": "custom", "__file__": path}
    exec(compile(Path(path).read_bytes(), path, "exec"), names)
    classes = {
        name: value
        for name, value in names.items()
        if isinstance(value, type) and issubclass(value, Topo) and value is not Topo
    }
    return {**classes, **names.get("topos", {})}


def _limit(method: str, most: int, what: str) -> None:
    from mininet.topo import MultiGraph

    add, turns = getattr(MultiGraph, method), iter(range(most, 0, -1))

    def counted(*arguments: Any, **keywords: Any) -> Any:
        if not next(turns, 0):
            raise OverflowError(f"it is beyond the limit of {most:,} {what}")
        return add(*arguments, **keywords)

    setattr(MultiGraph, method, counted)


def _graph(spec: str, custom: str) -> dict[str, Any]:
    from mininet.util import splitArgs

    topos = _custom(custom) if custom else {}
    topos |= {name: make for name, make in _built_in().items() if name not in topos}
    name, arguments, keywords = splitArgs(spec)
    if name not in topos:
        return {"unknown": name, "known": list(map(str, topos))}
    topo = topos[name](*arguments, **keywords)
    return {
        "hosts": {str(host): topo.nodeInfo(host) for host in topo.hosts()},
        "switches": {str(switch): topo.nodeInfo(switch) for switch in topo.switches()},
        "links": [(str(a), str(b), info) for a, b, info in topo.links(sort=True, withInfo=True)],
    }


def _named(value: Any) -> str:
    """An option that JSON cannot hold, such as `cls`."""
    return f"{value.__module__}.{value.__name__}" if isinstance(value, type) else repr(value)


def main(folder: str, spec: str, custom: str, nodes: str, links: str) -> None:
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # for what the file prints
        _limit("add_node", int(nodes), "nodes")
        _limit("add_edge", int(links), "links")
        try:
            if custom:
                os.chdir(folder)
            said = json.dumps(_graph(spec, custom), default=_named)
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == custom]
            if isinstance(error, SyntaxError) and error.filename == custom:
                lines.append(error.lineno)
            line = lines[-1] if lines else None
            said = json.dumps({"error": f"{type(error).__name__}: {error}", "line": line})
        answer.write(said)


if __name__ == "__main__":
    main(*sys.argv[1:])
