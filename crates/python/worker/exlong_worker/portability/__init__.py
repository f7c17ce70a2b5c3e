"""Checks that a test also passes on another day, on another machine and for another user."""
