"""A toy link layer: each port sends only in its share of the time, and nothing pauses."""
