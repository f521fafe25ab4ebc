"""A scheduled fabric: virtual output queues, credits from the egress port, and cells."""

from testbed.core.compiled import load_joined

load_joined(__name__)
