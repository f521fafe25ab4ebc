"""MLNX-OS and Onyx commands."""
