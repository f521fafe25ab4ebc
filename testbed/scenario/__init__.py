"""From a YAML file to a validated, immutable scenario."""
