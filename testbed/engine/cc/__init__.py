"""Congestion control: each algorithm sets a sender's rate from what the sender observes."""
