"""Vendor text to QoS settings, each remembering its line, and back."""
