"""From a score table to a recommended team."""
