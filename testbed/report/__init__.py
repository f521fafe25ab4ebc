"""Draws saved results."""
