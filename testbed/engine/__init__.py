"""The packet model. It is told the time, and makes no system calls."""
