"""The command, in a process of its own."""

import atexit
import gc
import os
import sys


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        _run_without_collecting()
    else:
        from testbed.cli import app

        app.main()


def _run_without_collecting() -> None:
    """A run makes many objects and next to no garbage, so searching or freeing them is wasted."""
    gc.disable()
    statuses: list[int] = []
    if not atexit._ncallbacks():  # Only the first to be registered is sure to run last.
        atexit.register(_leave_at_once, statuses)
    from testbed.cli import app

    try:
        app.main()
    except SystemExit as end:
        if isinstance(end.code, int):
            statuses.append(end.code)
        raise


def _leave_at_once(statuses: list[int]) -> None:
    from testbed.model.control import USERS_MODULE_PREFIX

    # A user's class may have objects whose finalizers matter.
    is_alone = not any(name.startswith(USERS_MODULE_PREFIX) for name in sys.modules)
    if statuses and is_alone:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(statuses[0])


if __name__ == "__main__":
    main()
