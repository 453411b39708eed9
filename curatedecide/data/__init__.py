"""Question files and data sets."""
