"""Real programs on a lab's hosts."""
