"""Runs pytest: in forks of a warm session, and as the user would."""
