"""The packet model. It is told the time, and makes no system calls."""

from testbed.core.compiled import load_joined

load_joined(__name__)
