"""A throwaway QEMU guest that sees this machine's files."""
