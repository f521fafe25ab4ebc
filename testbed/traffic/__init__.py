"""From traffic entries to flows."""
