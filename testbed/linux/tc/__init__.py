"""Queueing: the tc tree of each port, its read-back and its counters."""
