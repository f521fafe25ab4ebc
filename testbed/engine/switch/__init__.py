"""A shared-buffer switch, composed of admission, a marker, a path selector and its ports."""
