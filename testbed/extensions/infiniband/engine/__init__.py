"""InfiniBand: credits, virtual lanes, input-buffered switches and the adapters."""

from testbed.core.compiled import load_joined

load_joined(__name__)
