"""Transports, each a set of endpoints."""
