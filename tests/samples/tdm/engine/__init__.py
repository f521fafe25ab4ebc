"""What the toy link layer adds to the engine."""
