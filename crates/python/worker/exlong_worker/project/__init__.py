"""The user's project: its scratch copy, names, style and private values."""
