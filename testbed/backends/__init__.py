"""Assembles the parts into a run, and chooses where it happens."""
