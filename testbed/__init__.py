"""Try PFC, ECN and buffer changes on a RoCE fabric without hardware.

The names in `__all__` are the public API. Every module beneath this one is private.
"""

import sys
from typing import TYPE_CHECKING, Any

if sys.version_info < (3, 11):  # noqa: UP036 (a checkout can be run with any Python)
    sys.exit(f"rdma-testbed needs Python 3.11 or later, and this is {sys.version.split()[0]}")

from testbed.core.congestion_control import CongestionControl
from testbed.core.errors import BadInput, CannotRun, Error

if TYPE_CHECKING:
    from testbed.api import Results, run

__all__ = ["BadInput", "CannotRun", "CongestionControl", "Error", "Results", "run"]


def __getattr__(name: str) -> Any:
    # On demand, so that the worker and --help need not import pydantic.
    if name in __all__:
        from testbed import api

        return getattr(api, name)
    raise AttributeError(f"module 'testbed' has no attribute '{name}'")
