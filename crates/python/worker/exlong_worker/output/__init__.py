"""Writes the chosen tests as a file that a person would want to read."""
