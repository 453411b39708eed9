"""The score table, its store and its importers."""
