"""The command, in a process of its own."""

import gc
import sys


def main() -> None:
    # Importing and running make many objects and next to no garbage, so searching them is wasted.
    if sys.argv[1:2] == ["run"]:
        gc.disable()
    from testbed.cli import app

    try:
        app.main()
    finally:
        gc.freeze()  # or Python would take a large fabric apart before it exits


if __name__ == "__main__":
    main()
