"""Ultra Ethernet Transport. Its algorithms and constants are those of the UEC's htsim."""

from testbed.core.compiled import load_joined

load_joined(__name__)
