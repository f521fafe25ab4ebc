"""Static checks: what a RoCE packet and its CNP would meet, with nothing run."""
