"""A team over HTTP. It needs the `serve` extra."""
