"""The worker of a lab that stays up. It runs as root, beside the lab."""
