"""Arguments for the calls that the search makes."""
